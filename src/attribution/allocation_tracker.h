// Pairs a process's frees with its allocations, and keeps each device's live total.
#pragma once

#include <map>
#include <unordered_map>

#include "model/event.h"
#include "model/losses.h"

namespace opscope::attribution {

class AllocationTracker {
 public:
  explicit AllocationTracker(Losses& lost) : lost_(lost) {}

  /// A block that predates the records and has no address stands for many.
  void allocate(const Event& event, bool reported, std::vector<Event>& out);
  /// If the block is not known, its bytes come off those that have no address.
  void release(const Event& event, bool reported, std::vector<Event>& out);

 private:
  struct Block {
    int64_t bytes = 0;
    ContextIndex context = kOutside;
    Activity activity = Activity::kOther;
    bool predates = false;
  };

  struct Device {
    int64_t live_bytes = 0;
    int64_t unaddressed_bytes = 0;
    std::unordered_map<uint64_t, Block> blocks;
  };

  Event change(const Event& cause, bool reported, const Block& block, int64_t bytes);

  Losses& lost_;
  std::map<int32_t, Device> devices_;
};

}  // namespace opscope::attribution
