// An owned file descriptor, for the length of one piece of work. KeptFile is for one that stays
// open while the program runs.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

namespace opscope::format {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  /// Leaves errno as it was.
  void close() {
    const int error_number = errno;
    if (fd_ >= 0) ::close(release());
    errno = error_number;
  }
  /// Gives the number up without closing it.
  int release() { return std::exchange(fd_, -1); }
  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// Occupies the numbers of the standard streams that are closed, so that a file opened meanwhile
/// cannot become one. Reads and writes on them still fail, and after exec they are closed again.
class StandardStreamGuard {
 public:
  StandardStreamGuard() {
    for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
      if (fcntl(stream, F_GETFD) < 0) held_.at(stream) = Descriptor(open("/", O_PATH | O_CLOEXEC));
    }
  }

 private:
  std::array<Descriptor, STDERR_FILENO + 1> held_;
};

}  // namespace opscope::format
