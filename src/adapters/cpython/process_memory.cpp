#include "adapters/cpython/process_memory.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace opscope::cpython {

namespace {

// Asking for it would be a system call for each reading.
pid_t g_process = [] {
  pthread_atfork(nullptr, nullptr, [] { g_process = getpid(); });
  return getpid();
}();

}  // namespace

size_t read_ranges(std::span<const iovec> ranges, void* out) {
  size_t done = 0;
  while (!ranges.empty()) {
    const auto some = ranges.first(std::min<size_t>(ranges.size(), IOV_MAX));
    iovec local{static_cast<char*>(out) + done, 0};
    for (const iovec& range : some) local.iov_len += range.iov_len;
    const ssize_t bytes = process_vm_readv(g_process, &local, 1, some.data(), some.size(), 0);
    done += static_cast<size_t>(std::max<ssize_t>(bytes, 0));
    if (bytes != static_cast<ssize_t>(local.iov_len)) break;
    ranges = ranges.subspan(some.size());
  }
  return done;
}

void BlockCache::start(std::vector<Address>& blocks) {
  blocks.resize(std::min(blocks.size(), kMostBlocks));
  std::ranges::sort(blocks);
  ranges_.clear();
  for (const Address block : blocks) {
    const bool adjoins =
        !ranges_.empty() && address_of(ranges_.back().iov_base) + ranges_.back().iov_len == block;
    if (!adjoins) ranges_.push_back(memory_range(block, 0));
    ranges_.back().iov_len += kBlockBytes;
  }
  copies_.resize(std::max(copies_.size(), blocks.size()));
  blocks_ = blocks;
  blocks_.resize(read_ranges(ranges_, copies_.data()) / kBlockBytes);
  used_.clear();
}

const char* BlockCache::find(Address block) {
  size_t index = std::ranges::find(blocks_, block) - blocks_.begin();
  if (index == blocks_.size()) {
    if (index == kMostBlocks) {  // A deep stack does not come back to its earlier blocks.
      blocks_.clear();
      index = 0;
    }
    copies_.resize(std::max(copies_.size(), index + 1));
    if (!read_memory(block, copies_[index].data(), kBlockBytes)) return nullptr;
    blocks_.push_back(block);
  }
  if (used_.size() < kMostBlocks && std::ranges::count(used_, block) == 0) used_.push_back(block);
  return copies_[index].data();
}

bool BlockCache::read(Address address, void* out, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const size_t offset = (address + done) % kBlockBytes;
    const char* copy = find(address + done - offset);
    if (copy == nullptr) return false;
    const size_t part = std::min(bytes - done, kBlockBytes - offset);
    std::memcpy(static_cast<char*>(out) + done, copy + offset, part);
    done += part;
  }
  return true;
}

}  // namespace opscope::cpython
