// A writable range of a file: a shared mapping, so that the kernel has the bytes when the process
// dies, or a buffer where the file system cannot map.
#pragma once

#include <optional>
#include <vector>

#include "format/mapping.h"

namespace opscope::format {

class Region {
 public:
  /// The range must already be allocated. `has_faulted` is as for a Mapping.
  Region(int fd, uint64_t offset, size_t size, bool try_mapping, std::atomic<bool>& has_faulted);

  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t offset() const { return offset_; }
  [[nodiscard]] bool is_mapped() const { return mapping_.has_value(); }

  /// Hands a buffer's first `bytes` to the kernel. Throws std::system_error.
  void write(int fd, size_t bytes) const;
  /// Keeps later stores out of the file.
  void detach() const;

 private:
  uint64_t offset_;
  size_t size_;
  uint8_t* data_ = nullptr;
  std::optional<Mapping> mapping_;
  std::vector<uint8_t> buffer_;
};

}  // namespace opscope::format
