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

  size_t occupy(uintptr_t address, size_t asked_bytes) {
    const size_t bytes = (asked_bytes + kGranule - 1) / kGranule * kGranule;
    if (bytes <= kLargestSmall) return bytes;
    const auto next = std::next(large_.insert(address).first);
    const auto segment = segments_.upper_bound(address);
    if (segment == segments_.end() || segment->second > address) return bytes;
    // A large block keeps a remainder that is too small to serve another.
    const size_t room =
        (next != large_.end() && *next < segment->first ? *next : segment->first) - address;
    return room >= bytes && room - bytes <= kLargestSmall ? room : bytes;
  }

  void vacate(uintptr_t address) { large_.erase(address); }

 private:
  static constexpr size_t kGranule = 512;
  static constexpr size_t kLargestSmall = size_t{1} << 20U;

  std::map<uintptr_t, uintptr_t> segments_;  // Their starts, by their ends.
  std::set<uintptr_t> large_;
};

}  // namespace opscope::cuda_memory
