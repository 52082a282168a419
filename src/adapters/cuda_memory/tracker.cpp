// Reports the CUDA caching allocator's blocks. Apart from the torch adapter, since its header needs
// CUDA's: without those, only this is lost.
#if __has_include(<cuda_runtime_api.h>) && __has_include(<c10/cuda/impl/cuda_cmake_macros.h>)
#include <c10/cuda/CUDACachingAllocator.h>

#include <mutex>

#include "adapters/cuda_memory/block_sizes.h"
#include "record/engine.h"

namespace opscope::cuda_memory {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

struct AllocatorTracker {
  const record::EngineEvents* events;
  std::mutex mutex = {};  // Each device has a lock of its own, under which the tracker is called.
  BlockSizes sizes = {};

  void report(uintptr_t address, size_t requested_bytes, int device, bool is_preexisting) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    events->allocated(reinterpret_cast<void*>(address), sizes.allocate(address, requested_bytes),
                      device, is_preexisting);
  }

  // Never takes the GIL: the allocator's lock is held.
  template <class Entry>
  void on_trace_entry(const Entry& entry) {
    const std::lock_guard lock(mutex);
    if (entry.action_ == Entry::ALLOC) {
      report(entry.addr_, entry.size_, entry.device_, false);
    } else if (entry.action_ == Entry::FREE_REQUESTED) {
      events->freed(reinterpret_cast<void*>(entry.addr_), entry.device_);  // NOLINT(*-int-to-ptr)
    } else if (entry.action_ == Entry::FREE_COMPLETED) {
      sizes.release(entry.addr_);
    } else if (entry.action_ == Entry::SEGMENT_ALLOC) {
      sizes.add_segment(entry.addr_, entry.size_);
    } else if (entry.action_ == Entry::SEGMENT_FREE) {
      sizes.remove_segment(entry.addr_, entry.size_);
    }
  }

  void report_existing_blocks() {
    const auto snapshot = allocator::snapshot();
    const std::lock_guard lock(mutex);
    for (const auto& segment : snapshot.segments) {
      uintptr_t address = segment.address;
      sizes.remove_segment(segment.address, segment.total_size);  // These sizes are exact.
      for (const auto& block : segment.blocks) {
        if (block.allocated) report(address, block.size, segment.device, true);
        address += block.size;
      }
      if (!segment.is_expandable) sizes.add_segment(segment.address, segment.total_size);
    }
  }
};

}  // namespace
}  // namespace opscope::cuda_memory

/// Call once CUDA is initialised, and for each session. False if the allocator cannot be tracked.
extern "C" [[gnu::visibility("default")]] bool opscope_track_cuda_memory(
    const opscope::record::EngineEvents* events) noexcept {
  using opscope::cuda_memory::AllocatorTracker;
  try {
    // A tracker cannot be taken off again.
    static AllocatorTracker* const tracker = [events] {
      auto* made = new AllocatorTracker{events};
      c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker(
          [made](const auto& entry) { made->on_trace_entry(entry); });
      return made;
    }();
    tracker->report_existing_blocks();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}
#endif
