// An open file, which is closed with its owner.
#pragma once

#include <string_view>
#include <utility>

namespace opscope::io {

class File {
 public:
  File() = default;
  /// Takes what open() returned, and leaves errno as it was if that failed. A file that got the
  /// number of a closed standard stream moves to another, so that nothing is printed into it.
  explicit File(int fd);
  File(File&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~File();

  [[nodiscard]] int fd() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// False, with errno set, if not all could be written.
bool write_all(int fd, std::string_view bytes);

}  // namespace opscope::io
