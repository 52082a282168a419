// Why a recording stopped early. A file's StopInfo holds an errno, of which three have a meaning of
// their own there.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace opscope::format {

inline constexpr int kFileChanged = ENODATA;
inline constexpr int kFileDeleted = ENOENT;
inline constexpr int kDescriptorLost = EBADF;

inline std::string describe_write_error(int error_number) {
  switch (error_number) {
    case kFileChanged:
      return "it was emptied, cut short or overwritten";
    case kFileDeleted:
      return "it was deleted";
    case kDescriptorLost:
      return "the program closed its descriptor, and it could not be opened again";
    default:
      return std::generic_category().message(error_number);
  }
}

}  // namespace opscope::format
