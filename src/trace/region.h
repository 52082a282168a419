// A writable range of a file: a shared mapping, so that the kernel has the bytes when the process
// dies, or a buffer where the file system cannot map.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opscope::trace {

class Region {
 public:
  /// The range must already be allocated. Forked children do not inherit the mapping.
  Region(int fd, uint64_t offset, size_t size, bool try_mapping);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t offset() const { return offset_; }

  /// Hands the first `bytes` to the kernel. A mapping needs nothing. Throws std::system_error.
  void flush(int fd, size_t bytes) const;

 private:
  uint64_t offset_;
  size_t size_;
  size_t page_slack_ = 0;  // Pages may be larger than blocks.
  uint8_t* data_ = nullptr;
  std::vector<uint8_t> buffer_;
};

}  // namespace opscope::trace
