#include "adapters/cpython/process_memory.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace opscope::cpython {

size_t read_ranges(std::span<const iovec> ranges, void* out) {
  size_t done = 0;
  while (!ranges.empty()) {
    const auto some = ranges.first(std::min<size_t>(ranges.size(), IOV_MAX));
    iovec local{static_cast<char*>(out) + done, 0};
    for (const iovec& range : some) local.iov_len += range.iov_len;
    // This thread's id, since the process's names no memory once the main thread has ended.
    const ssize_t bytes = process_vm_readv(gettid(), &local, 1, some.data(), some.size(), 0);
    done += static_cast<size_t>(std::max<ssize_t>(bytes, 0));
    if (bytes != static_cast<ssize_t>(local.iov_len)) break;
    ranges = ranges.subspan(some.size());
  }
  return done;
}

void PageCache::start(std::span<const Address> pages) {
  std::array<iovec, kMostPages> ranges;
  pages = pages.first(std::min(pages.size(), kMostPages));
  std::ranges::transform(pages, ranges.begin(),
                         [](Address it) { return memory_range(it, kPageBytes); });
  copies_.resize(std::max(copies_.size(), pages.size()));
  pages = pages.first(read_ranges({ranges.data(), pages.size()}, copies_.data()) / kPageBytes);
  pages_.assign(pages.begin(), pages.end());
  used_.clear();
}

const char* PageCache::find(Address page) {
  size_t index = std::ranges::find(pages_, page) - pages_.begin();
  if (index == pages_.size()) {
    if (index == kMostPages) {  // A deep stack does not come back to its earlier pages.
      pages_.clear();
      index = 0;
    }
    copies_.resize(std::max(copies_.size(), index + 1));
    if (!read_memory(page, copies_[index].data(), kPageBytes)) return nullptr;
    pages_.push_back(page);
  }
  if (used_.size() < kMostPages && std::ranges::count(used_, page) == 0) used_.push_back(page);
  return copies_[index].data();
}

bool PageCache::read(Address address, void* out, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const size_t offset = (address + done) % kPageBytes;
    const char* copy = find(address + done - offset);
    if (copy == nullptr) return false;
    const size_t part = std::min(bytes - done, kPageBytes - offset);
    std::memcpy(static_cast<char*>(out) + done, copy + offset, part);
    done += part;
  }
  return true;
}

}  // namespace opscope::cpython
