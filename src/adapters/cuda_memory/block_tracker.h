// Joins the caching allocator's events and a snapshot of its older blocks into one sequence.
#pragma once

#include <mutex>
#include <unordered_set>

#include "adapters/cuda_memory/block_sizes.h"
#include "record/engine.h"

namespace opscope::cuda_memory {

/// Events come under the allocator's lock of their device, so a snapshot cannot be taken under
/// `mutex_`. Whatever has had an event since just before the snapshot is known from that event.
class BlockTracker {
 public:
  explicit BlockTracker(const record::EngineEvents& events) : events_(events) {}

  template <class Entry>
  void on_trace_entry(const Entry& entry) {
    const std::lock_guard lock(mutex_);
    const bool is_segment =
        entry.action_ == Entry::SEGMENT_ALLOC || entry.action_ == Entry::SEGMENT_FREE;
    const bool is_block = entry.action_ == Entry::ALLOC || entry.action_ == Entry::FREE_REQUESTED;
    if (is_taking_snapshot_ && (is_segment || is_block)) {
      (is_segment ? changed_segments_ : changed_blocks_).insert(entry.addr_);
    }
    if (entry.action_ == Entry::ALLOC) {
      report(entry.addr_, sizes_.allocate(entry.addr_, entry.size_), entry.device_, false);
    } else if (entry.action_ == Entry::FREE_REQUESTED) {
      events_.freed(reinterpret_cast<void*>(entry.addr_), entry.device_);  // NOLINT(*-int-to-ptr)
    } else if (entry.action_ == Entry::FREE_COMPLETED) {
      sizes_.release(entry.addr_);
    } else if (entry.action_ == Entry::SEGMENT_ALLOC) {
      sizes_.add_segment(entry.addr_, entry.size_);
    } else if (entry.action_ == Entry::SEGMENT_FREE) {
      sizes_.remove_segment(entry.addr_, entry.size_);
    }
  }

  /// Call it from one thread at a time.
  void report_existing_blocks(auto take_snapshot) {
    std::unique_lock lock(mutex_);
    changed_blocks_.clear();
    changed_segments_.clear();
    is_taking_snapshot_ = true;
    lock.unlock();
    const auto snapshot = take_snapshot();
    lock.lock();
    is_taking_snapshot_ = false;
    for (const auto& segment : snapshot.segments) {
      if (!segment.is_expandable && changed_segments_.count(segment.address) == 0) {
        sizes_.add_segment(segment.address, segment.total_size);
      }
      uintptr_t address = segment.address;
      for (const auto& block : segment.blocks) {
        if (block.allocated && changed_blocks_.count(address) == 0) {
          sizes_.allocate(address, block.size);
          report(address, block.size, segment.device, true);
        }
        address += block.size;
      }
    }
  }

 private:
  void report(uintptr_t address, size_t bytes, int device, bool predates) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    events_.allocated(reinterpret_cast<void*>(address), bytes, device, predates);
  }

  const record::EngineEvents& events_;
  std::mutex mutex_;
  BlockSizes sizes_;
  bool is_taking_snapshot_ = false;
  std::unordered_set<uintptr_t> changed_blocks_;
  std::unordered_set<uintptr_t> changed_segments_;
};

}  // namespace opscope::cuda_memory
