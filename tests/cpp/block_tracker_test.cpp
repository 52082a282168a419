#include "adapters/cuda_memory/block_tracker.h"

#include <gtest/gtest.h>

#include <random>

namespace opscope::cuda_memory {
namespace {

struct TraceEntry {
  // NOLINTBEGIN(readability-identifier-naming): these are torch's names.
  enum Action { ALLOC, FREE_REQUESTED, FREE_COMPLETED, SEGMENT_ALLOC, SEGMENT_FREE };
  Action action_;
  uintptr_t addr_;
  size_t size_;
  int device_ = 0;
  // NOLINTEND(readability-identifier-naming)
};

struct AllocatorSnapshot {
  struct Block {
    size_t size;
    bool allocated;
  };
  struct Segment {
    uintptr_t address;
    size_t total_size;
    int device;
    bool is_expandable;
    std::vector<Block> blocks;
  };
  std::vector<Segment> segments;
};

std::multiset<uintptr_t> g_reported_blocks;

TEST(BlockTracker, KnowsEachLiveBlockOnceWhateverHappensAroundTheSnapshot) {
  constexpr size_t kBytes = 512;
  constexpr size_t kSlots = 8;
  record::EngineEvents events{};
  events.allocated = [](const void* address, size_t, int, bool) noexcept {
    g_reported_blocks.insert(reinterpret_cast<uintptr_t>(address));
  };
  events.freed = [](const void* address, int) noexcept {
    const auto found = g_reported_blocks.find(reinterpret_cast<uintptr_t>(address));
    if (found != g_reported_blocks.end()) g_reported_blocks.erase(found);
  };
  std::mt19937 random(0);
  for (int round = 0; round < 200; ++round) {
    g_reported_blocks.clear();
    BlockTracker tracker(events);
    std::multiset<uintptr_t> live = {kBytes, 3 * kBytes, 4 * kBytes};
    const auto run_other_thread = [&] {
      for (int i = 0; i < 4; ++i) {
        const uintptr_t address = (1 + random() % kSlots) * kBytes;
        const bool is_freed = live.erase(address) != 0;
        if (!is_freed) live.insert(address);
        tracker.on_trace_entry(
            TraceEntry{is_freed ? TraceEntry::FREE_REQUESTED : TraceEntry::ALLOC, address, kBytes});
      }
    };
    tracker.report_existing_blocks([&] {
      run_other_thread();
      AllocatorSnapshot::Segment segment{kBytes, kSlots * kBytes, 0, round % 2 == 0, {}};
      for (size_t slot = 1; slot <= kSlots; ++slot) {
        segment.blocks.push_back({kBytes, live.contains(slot * kBytes)});
      }
      run_other_thread();
      return AllocatorSnapshot{{segment}};
    });
    ASSERT_EQ(g_reported_blocks, live) << round;
  }
}

}  // namespace
}  // namespace opscope::cuda_memory
