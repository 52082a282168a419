// Reports the CUDA caching allocator's blocks. Apart from the torch adapter, since its header needs
// CUDA's: without those, only this is lost.
#if __has_include(<cuda_runtime_api.h>) && __has_include(<c10/cuda/impl/cuda_cmake_macros.h>)
#include <c10/cuda/CUDACachingAllocator.h>

#include "adapters/cuda_memory/block_tracker.h"

/// Call once CUDA is initialised, and for each session. False if the allocator cannot be tracked.
extern "C" [[gnu::visibility("default")]] bool opscope_track_cuda_memory(
    const opscope::record::EngineEvents* events) noexcept {
  namespace allocator = c10::cuda::CUDACachingAllocator;
  using opscope::cuda_memory::BlockTracker;
  try {
    // A tracker cannot be taken off again. It never takes the GIL: the allocator's lock is held.
    static BlockTracker* const tracker = [events] {
      auto made = std::make_unique<BlockTracker>(*events);
      allocator::attachAllocatorTraceTracker(
          [it = made.get()](const auto& entry) { it->on_trace_entry(entry); });
      return made.release();
    }();
    tracker->report_existing_blocks([] { return allocator::snapshot(); });
    return true;
  } catch (const std::exception&) {
    return false;
  }
}
#endif
