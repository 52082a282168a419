// The header of another process's trace, as that process changes it.
#pragma once

#include <filesystem>

#include "format/descriptor.h"
#include "format/format.h"
#include "format/mapping.h"

namespace opscope::format {

class HeaderMapping {
 public:
  HeaderMapping(const std::filesystem::path& path, bool is_writable)
      : mapping_(open_file(path, is_writable).get(), 0, kBlockBytes, is_writable, has_faulted_) {}

  /// Null if the file could not be mapped. Its changing words need atomic access.
  [[nodiscard]] FileHeader* get() const { return reinterpret_cast<FileHeader*>(mapping_.data()); }

  /// False once the file has been emptied or overwritten.
  [[nodiscard]] bool is_intact() const {
    return get() != nullptr && get()->start_info.magic == kFileMagic && !has_faulted_;
  }

 private:
  static Descriptor open_file(const std::filesystem::path& path, bool is_writable) {
    const StandardStreamGuard streams;
    return Descriptor(
        open(path.c_str(), (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK));
  }

  std::atomic<bool> has_faulted_ = false;
  Mapping mapping_;
};

}  // namespace opscope::format
