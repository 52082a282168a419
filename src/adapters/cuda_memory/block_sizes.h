// The CUDA caching allocator reports the size that was asked for, but counts that of the block it
// hands out. This works out the block's size by the allocator's own rules.
#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace opscope::cuda_memory {

class BlockSizes {
 public:
  /// Expandable segments are left out: their blocks are always split.
  void add_segment(uintptr_t start, size_t bytes) { segments_[start + bytes] = start; }
  void remove_segment(uintptr_t start, size_t bytes) { segments_.erase(start + bytes); }

  size_t allocate(uintptr_t address, size_t requested_bytes) {
    const size_t bytes = (requested_bytes + kMinBlockSize - 1) / kMinBlockSize * kMinBlockSize;
    if (bytes <= kSmallSize) return bytes;
    const auto next = std::next(large_.insert(address).first);
    const auto segment = segments_.upper_bound(address);
    if (segment == segments_.end() || segment->second > address) return bytes;
    // A large block keeps a remainder that is too small to serve another.
    const size_t room =
        (next != large_.end() && *next < segment->first ? *next : segment->first) - address;
    return room >= bytes && room - bytes <= kSmallSize ? room : bytes;
  }

  void release(uintptr_t address) { large_.erase(address); }

 private:
  static constexpr size_t kMinBlockSize = 512;
  static constexpr size_t kSmallSize = size_t{1} << 20U;

  std::map<uintptr_t, uintptr_t> segments_;  // Their starts, by their ends.
  std::set<uintptr_t> large_;
};

}  // namespace opscope::cuda_memory
