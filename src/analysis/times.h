// The sums of time that several analyses keep.
#pragma once

#include <algorithm>
#include <numeric>

#include "analysis/extrapolation.h"
#include "model/event.h"
#include "model/module_tree.h"

namespace opscope::analysis {

/// Stops at the largest integer, which the FLOPs of hours on a large accelerator reach.
inline int64_t add_saturating(int64_t a, int64_t b) {
  return a > INT64_MAX - b ? INT64_MAX : a + b;
}

struct ActivityTimes : std::array<int64_t, kActivities> {
  using array::operator[];
  int64_t& operator[](Activity activity) { return (*this)[static_cast<size_t>(activity)]; }
  int64_t operator[](Activity activity) const { return (*this)[static_cast<size_t>(activity)]; }

  ActivityTimes& operator+=(const ActivityTimes& other) {
    for (size_t i = 0; i < kActivities; ++i) (*this)[i] += other[i];
    return *this;
  }
  [[nodiscard]] int64_t total_ns() const { return std::accumulate(begin(), end(), int64_t{0}); }
  [[nodiscard]] Activity largest() const {
    return static_cast<Activity>(std::max_element(begin(), end()) - begin());
  }
  /// What `serialize` lists.
  array& values() { return *this; }
};

/// Adds up the slices of one step.
class ThreadActivities {
 public:
  void add(const Event& slice) {
    auto found = std::find_if(threads_.rbegin(), threads_.rend(),
                              [&](const Thread& it) { return it.index == slice.thread; });
    Thread& thread =
        found != threads_.rend() ? *found : threads_.emplace_back(Thread{slice.thread});
    thread.times[slice.activity] += slice.duration_ns();
    thread.recorder[slice.activity] += slice.recorder.total_ns;
  }

  void clear() { threads_.clear(); }

  /// The times of the step's own thread, which add up to its length, and those of all the others.
  [[nodiscard]] std::pair<ActivityTimes, ActivityTimes> end_step(const Event& step) const {
    ActivityTimes own = {};
    ActivityTimes others = {};
    for (const Thread& it : threads_) (it.index == step.thread ? own : others) += it.times;
    own[Activity::kOther] =
        std::max<int64_t>(0, own[Activity::kOther] + step.duration_ns() - own.total_ns());
    return {own, others};
  }

  /// Divides what the recorder added to the step among its `activities`.
  [[nodiscard]] ActivityTimes recorder_times(const Event& step,
                                             const ActivityTimes& activities) const {
    ActivityTimes own = {};
    ActivityTimes others = {};
    for (const Thread& it : threads_) (it.index == step.thread ? own : others) += it.recorder;
    own[Activity::kOther] += step.step_info.unsliced_recorder_ns;
    for (const Activity pass : {Activity::kBackward, Activity::kForward}) {
      own[pass] +=
          std::max<int64_t>(0, std::min(others[pass], step.step_info.recorder_ns - own.total_ns()));
    }
    for (size_t i = 0; i < kActivities; ++i) own[i] = std::min(own[i], activities[i]);
    return own;
  }

 private:
  struct Thread {
    uint32_t index;
    ActivityTimes times = {};
    ActivityTimes recorder = {};
  };

  std::vector<Thread> threads_;
};

/// The calls of one operator, backward node or scope.
struct CallTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;
  int64_t self_ns = 0;
  int64_t min_ns = INT64_MAX;
  int64_t max_ns = 0;
  int64_t first_end_ns = INT64_MAX;
  EventKind kind = EventKind::kOperator;
  int64_t flops = 0;
  int64_t device_ns = 0;        // Of the work that it launched itself.
  int64_t flops_device_ns = 0;  // If it has FLOPs: with that of the operators inside it.
  // The recorder's parts of the total and the self time.
  int64_t total_recorder_ns = 0;
  int64_t self_recorder_ns = 0;
  int64_t net_min_ns = INT64_MAX;
  int64_t net_max_ns = 0;

  void add(const Event& span) {
    const int64_t ns = span.duration_ns();
    const int64_t net_ns = std::max<int64_t>(0, ns - span.recorder.total_ns);
    *this += {1,
              ns,
              span.self_ns,
              ns,
              ns,
              span.end_ns,
              span.kind,
              span.flops,
              0,
              0,
              span.recorder.total_ns,
              span.recorder.self_ns,
              net_ns,
              net_ns};
  }

  [[gnu::always_inline]] CallTimes& operator+=(const CallTimes& other) {
    calls += other.calls;
    total_ns += other.total_ns;
    self_ns += other.self_ns;
    min_ns = std::min(min_ns, other.min_ns);
    max_ns = std::max(max_ns, other.max_ns);
    first_end_ns = std::min(first_end_ns, other.first_end_ns);
    if (other.calls != 0) kind = other.kind;
    flops = add_saturating(flops, other.flops);
    device_ns += other.device_ns;
    flops_device_ns += other.flops_device_ns;
    total_recorder_ns += other.total_recorder_ns;
    self_recorder_ns += other.self_recorder_ns;
    net_min_ns = std::min(net_min_ns, other.net_min_ns);
    net_max_ns = std::max(net_max_ns, other.net_max_ns);
    return *this;
  }

  void extrapolate(const Extrapolation& to_all) {
    calls = to_all.count(calls);
    total_ns = to_all.ns(total_ns, total_recorder_ns);
    self_ns = to_all.ns(self_ns, self_recorder_ns);
    flops = to_all.flops(flops);
    device_ns = to_all.device_ns(device_ns);
    flops_device_ns = to_all.device_ns(flops_device_ns);
  }

  [[nodiscard]] int64_t net_self_ns(const ReportOptions& options) const {
    return options.net_ns(self_ns, self_recorder_ns);
  }

  [[nodiscard]] int64_t mean_ns() const { return total_ns / static_cast<int64_t>(calls); }
  /// The time that its FLOPs took. Where it launched work, the CPU's time says nothing of that.
  [[nodiscard]] int64_t flops_ns() const {
    return flops_device_ns != 0 ? flops_device_ns : total_ns;
  }

  void serialize(auto& archive) {
    archive(calls, total_ns, self_ns, min_ns, max_ns, first_end_ns, kind, flops, device_ns,
            flops_device_ns, total_recorder_ns, self_recorder_ns, net_min_ns, net_max_ns);
  }
};

/// Adds device work to the CallTimes of its operators, which `times_of` finds by name.
void add_to_operators(const Event& work, auto times_of) {
  if (work.work.innermost != 0) times_of(work.work.innermost).device_ns += work.duration_ns();
  if (work.work.with_flops != 0) {
    times_of(work.work.with_flops).flops_device_ns += work.duration_ns();
  }
}

/// The length of a union of intervals that arrive in the order of their starts.
struct BusyTime {
  int64_t total_ns = 0;
  int64_t until_ns = INT64_MIN;

  /// Returns how much of it no earlier one covers.
  int64_t add(int64_t start_ns, int64_t end_ns) {
    const int64_t from_ns = std::max(start_ns, until_ns);
    until_ns = std::max(from_ns, end_ns);
    total_ns += until_ns - from_ns;
    return until_ns - from_ns;
  }
  int64_t add(const Event& event) { return add(event.start_ns, event.end_ns); }

  void serialize(auto& archive) { archive(total_ns, until_ns); }
};

}  // namespace opscope::analysis
