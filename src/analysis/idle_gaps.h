// Finds each device's longest idle gaps in one process, and what the CPU was doing in them.
#pragma once

#include <deque>

#include "analysis/times.h"

namespace opscope::analysis {

inline constexpr size_t kGapsKept = 5;  // For each device.

struct IdleGap {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  Activity activity = Activity::kOther;
  std::optional<std::string> module;
  int64_t module_ns = 0;
  std::optional<std::string> call;  // An operator, node or scope.
  int64_t call_ns = 0;
  std::string next_work;
  bool was_launched = false;  // Before the gap began, so the device did not wait for the CPU.

  void serialize(auto& archive) {
    archive(start_ns, duration_ns, activity, module, module_ns, call, call_ns, next_work,
            was_launched);
  }
};

class IdleGapTracker {
 public:
  void add_call_or_slice(const Event& event);
  /// The device of `next_work` had been idle since `since_ns`.
  void add_gap(int64_t since_ns, const Event& next_work);
  /// No further gap can start before this.
  void forget_until(int64_t time_ns);

  /// The longest first.
  std::vector<IdleGap> longest(uint32_t device, const Process& process, const ModuleTree& tree);

 private:
  /// A call or a slice.
  struct CpuInterval {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t thread;
    uint32_t id;  // A name or a context.
    bool is_call;
    Activity activity;
  };

  struct CallOverlap {
    int64_t ns = 0;
    int64_t shortest_ns = INT64_MAX;
  };

  struct TrackedGap {
    int64_t start_ns;
    Event next = {};
    std::map<NameIndex, CallOverlap> calls = {};
    std::map<ContextIndex, int64_t> contexts = {};
    ActivityTimes activities = {};

    [[nodiscard]] int64_t duration_ns() const { return next.start_ns - start_ns; }
    void add_overlap(const CpuInterval& interval);
    [[nodiscard]] IdleGap resolve(const Process& process, const ModuleTree& tree) const;
  };

  // A gap is known only when it ends, so what ended in it is kept; what ends later is added then.
  std::deque<CpuInterval> history_;
  std::map<uint32_t, std::vector<TrackedGap>> longest_;
  int64_t latest_gap_end_ns_ = INT64_MIN;
};

}  // namespace opscope::analysis
