// Follows what the recorder added to each thread, and what of that a wait has hidden.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace opscope::attribution {

/// Of one thread.
struct ThreadRecorderTime {
  /// Costs are means, so one may exceed the stretch that it falls in. The next takes the rest.
  int64_t unplaced_ns = 0;
  // Since the step began.
  int64_t step_ns = 0;
  int64_t unsliced_ns = 0;
  int64_t in_passes_ns = 0;  // In forward and backward.
  int64_t paging_ns = 0;
  uint32_t page_faults = 0;
  uint32_t regained_pages = 0;

  int64_t unplaced_paging_ns = 0;  // Since the last slice.

  /// Returns the part of a stretch that has just ended.
  int64_t place(int64_t stretch_ns) {
    const int64_t ns = std::min(unplaced_ns, stretch_ns);
    unplaced_ns -= ns;
    step_ns += ns;
    return ns;
  }

  void end_step() {
    constexpr int64_t kMostCarriedNs = 20'000;
    *this = {std::clamp<int64_t>(unplaced_ns, 0, kMostCarriedNs)};
  }
};

/// Each operator has its own code in torch for being observed. That is in the caches for the second
/// call in a period, and also for the first if periods are short. A period begins with each step,
/// and each time that backward runs a checkpointed forward again.
class FirstCalls {
 public:
  /// How much of `whole_ns` a call of this operator costs now.
  int64_t take_ns(uint32_t name, int64_t whole_ns) {
    if (whole_ns == 0) return 0;
    if (name >= periods_.size()) [[unlikely]] {
      periods_.resize(size_t{name} + 1);
    }
    if (std::exchange(periods_[name], period_) == period_) return 0;
    return whole_ns * pause_ns_ / kColdAfterNs;
  }

  void end_step(int64_t start_ns, int64_t end_ns) {
    start_ns_ = start_ns;
    begin_period(end_ns);
  }

  void begin_period(int64_t now_ns) {
    ++period_;
    pause_ns_ = std::clamp<int64_t>(now_ns - std::exchange(start_ns_, now_ns), 0, kColdAfterNs);
  }

 private:
  static constexpr int64_t kColdAfterNs = 500'000;

  std::vector<uint32_t> periods_;  // By name, that of its latest call.
  uint32_t period_ = 1;
  int64_t start_ns_ = 0;
  int64_t pause_ns_ = kColdAfterNs;
};

/// A program that waits for a GPU, a worker or a rank would, without the recorder, only have begun
/// to wait earlier. Each of the `hide` functions returns how much longer that wait would have been.
class HiddenTime {
 public:
  void add(int64_t ns) { added_ns_ += ns; }

  /// `wait_ns` has the work of taking a batch or a result in it, and may be nothing but that.
  int64_t hide_behind_process(int64_t wait_ns) {
    constexpr int64_t kHandOverNs = 500'000;
    if (wait_ns <= kHandOverNs) return 0;
    return hide(std::min(added_ns_ - at_wait_ns_, wait_ns - kHandOverNs));
  }

  /// Of any call of the runtime. It is a wait if it is long while the device is busy.
  int64_t hide_behind_device(int64_t start_ns, int64_t end_ns) {
    constexpr int64_t kShortestWaitNs = 50'000;
    if (end_ns - start_ns < kShortestWaitNs || busy_until_ns_ + kLongestGapNs < start_ns) return 0;
    return hide(added_ns_ - std::max(at_wait_ns_, at_idle_ns_));
  }

  /// A device that was idle has waited for the CPU, and so for all that was added until now.
  void start_work(int64_t start_ns, int64_t end_ns) {
    if (busy_until_ns_ + kLongestGapNs < start_ns) at_idle_ns_ = added_ns_;
    busy_until_ns_ = std::max(busy_until_ns_, end_ns);
  }

  /// Workers run only a few batches ahead, so a wait hides nothing from long before.
  void end_step() {
    constexpr int64_t kMostSteps = 8;
    const int64_t step_ns = added_ns_ - std::exchange(at_step_ns_, added_ns_);
    at_wait_ns_ = std::max(at_wait_ns_, added_ns_ - kMostSteps * step_ns);
  }

 private:
  static constexpr int64_t kLongestGapNs = 10'000;  // Between kernels that were both queued.

  int64_t hide(int64_t ns) {
    at_wait_ns_ = added_ns_;
    return ns;
  }

  int64_t added_ns_ = 0;
  // What that was at the last of each.
  int64_t at_wait_ns_ = 0;
  int64_t at_idle_ns_ = 0;
  int64_t at_step_ns_ = 0;
  int64_t busy_until_ns_ = INT64_MIN;
};

}  // namespace opscope::attribution
