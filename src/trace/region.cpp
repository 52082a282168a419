#include "trace/region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace opscope::trace {

Region::Region(int fd, uint64_t offset, size_t size, bool try_mapping)
    : offset_(offset), size_(size), page_slack_(offset % static_cast<size_t>(getpagesize())) {
  void* mapping = try_mapping ? mmap(nullptr, size + page_slack_, PROT_READ | PROT_WRITE,
                                     MAP_SHARED, fd, static_cast<off_t>(offset - page_slack_))
                              : MAP_FAILED;
  if (mapping == MAP_FAILED) {
    buffer_.resize(size);
    data_ = buffer_.data();
    return;
  }
  madvise(mapping, size + page_slack_, MADV_DONTFORK);
#ifdef MADV_POPULATE_WRITE
  // One call now, and not a page fault inside some operator's time for every page.
  madvise(mapping, size + page_slack_, MADV_POPULATE_WRITE);
#endif
  data_ = static_cast<uint8_t*>(mapping) + page_slack_;
}

Region::~Region() {
  if (buffer_.empty()) munmap(data_ - page_slack_, size_ + page_slack_);
}

void Region::flush(int fd, size_t bytes) const {
  if (buffer_.empty()) return;
  for (size_t done = 0; done < bytes;) {
    const ssize_t written =
        pwrite(fd, data_ + done, bytes - done, static_cast<off_t>(offset_ + done));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) throw std::system_error(written < 0 ? errno : EIO, std::generic_category());
    done += static_cast<size_t>(written);
  }
}

}  // namespace opscope::trace
