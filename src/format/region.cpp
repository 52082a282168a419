#include "format/region.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace opscope::format {

Region::Region(int fd, uint64_t offset, size_t size, bool try_mapping,
               std::atomic<bool>& has_faulted)
    : offset_(offset), size_(size) {
  if (try_mapping) data_ = mapping_.emplace(fd, offset, size, true, has_faulted).data();
  if (data_ != nullptr) {
    mapping_->populate();
    return;
  }
  mapping_.reset();
  buffer_.resize(size);
  data_ = buffer_.data();
}

void Region::write(int fd, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t written =
        pwrite(fd, data_ + done, bytes - done, static_cast<off_t>(offset_ + done));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) throw std::system_error(written < 0 ? errno : EIO, std::generic_category());
    done += static_cast<size_t>(written);
  }
}

void Region::detach() const {
  if (mapping_) mapping_->detach();
}

}  // namespace opscope::format
