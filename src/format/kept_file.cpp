#include "format/kept_file.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <system_error>

namespace opscope::format {
namespace {

// Not fstat, whose times make a network file system write out every changed page.
bool look_up(int fd, struct statx& found) {
  return statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_NLINK, &found) == 0;
}

uint64_t device_of(const struct statx& found) {
  return makedev(found.stx_dev_major, found.stx_dev_minor);
}

// Higher numbers would enlarge the table that each fork copies.
int lowest_kept_number() {
  constexpr rlim_t kHighest = 1024;
  rlimit limit{kHighest, kHighest};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min(limit.rlim_cur, kHighest) / 8 * 7);
}

/// Moves to the greatest offset that the file system allows.
off_t seek_to_limit(int fd) {
  off_t position = 0;
  for (off_t bit = off_t{1} << 62U; bit != 0; bit >>= 1U) {
    if (lseek(fd, position | bit, SEEK_SET) >= 0) position |= bit;
  }
  return lseek(fd, position, SEEK_SET);
}

}  // namespace

KeptFile::KeptFile(const std::filesystem::path& path, int flags)
    : path_(std::filesystem::absolute(path)), access_mode_(flags & O_ACCMODE) {
  const StandardStreamGuard streams;
  Descriptor opened(open(path_.c_str(), flags | O_CLOEXEC, 0666));
  struct statx found {};
  if (!opened || !look_up(opened.get(), found)) {
    throw std::system_error(errno, std::generic_category());
  }
  device_ = device_of(found);
  inode_ = found.stx_ino;
  keep(std::move(opened));
}

void KeptFile::keep(Descriptor opened) {
  const int high = fcntl(opened.get(), F_DUPFD_CLOEXEC, lowest_kept_number());
  fd_ = high >= 0 ? high : opened.release();
  position_ = seek_to_limit(fd_);
}

std::optional<KeptFile::Status> KeptFile::identify(int fd) const {
  struct statx found {};
  if (!look_up(fd, found) || device_of(found) != device_ || found.stx_ino != inode_) return {};
  // The program may have opened the same file itself.
  if (fd == fd_ && lseek(fd, 0, SEEK_CUR) != position_) return {};
  return Status{fd, found.stx_size, found.stx_nlink == 0};
}

KeptFile::Status KeptFile::status() {
  if (const auto known = identify(fd_)) return *known;
  if (std::exchange(fd_, -1) >= 0) {
    const StandardStreamGuard streams;
    Descriptor opened(open(path_.c_str(), access_mode_ | O_CLOEXEC | O_NONBLOCK));
    if (auto known = identify(opened.get())) {
      keep(std::move(opened));
      known->fd = fd_;
      return *known;
    }
  }
  throw std::system_error(EBADF, std::generic_category());
}

bool KeptFile::is_at_its_path() const {
  return identify(Descriptor(open(path_.c_str(), O_PATH | O_CLOEXEC)).get()).has_value();
}

void KeptFile::close() noexcept {
  if (identify(fd_)) ::close(fd_);
  fd_ = -1;
}

}  // namespace opscope::format
