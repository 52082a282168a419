// Reads this process's own memory through the kernel, so that a stale pointer is an error and not a
// crash.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace opscope::cpython {

using Address = uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

inline iovec memory_range(Address address, size_t bytes) {
  return {reinterpret_cast<void*>(address), bytes};  // NOLINT(performance-no-int-to-ptr)
}

/// Puts the ranges one after another, up to the first that cannot be read. Returns the bytes read.
size_t read_ranges(std::span<const iovec> ranges, void* out);

inline bool read_memory(Address address, void* out, size_t bytes) {
  const iovec range = memory_range(address, bytes);
  return read_ranges({&range, 1}, out) == bytes;
}

/// Copies of aligned blocks, for following a chain of pointers with few system calls.
class BlockCache {
 public:
  /// Forgets what it holds, and reads these blocks in one call, which is as near to one instant as
  /// can be. It sorts them.
  void start(std::vector<Address>& blocks);
  bool read(Address address, void* out, size_t bytes);
  /// Those that read() has needed since the start.
  [[nodiscard]] const std::vector<Address>& used_blocks() const { return used_; }

 private:
  static constexpr size_t kBlockBytes = 1024;
  static constexpr size_t kMostBlocks = 128;

  const char* find(Address block);

  std::vector<std::array<char, kBlockBytes>> copies_;
  std::vector<Address> blocks_;  // Beside the copies.
  std::vector<Address> used_;
  std::vector<iovec> ranges_;
};

}  // namespace opscope::cpython
