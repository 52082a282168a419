// The sums of time that several analyses keep.
#pragma once

#include <algorithm>
#include <numeric>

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
    auto thread = std::find_if(threads_.rbegin(), threads_.rend(),
                               [&](const auto& it) { return it.first == slice.thread; });
    ActivityTimes& times = thread != threads_.rend()
                               ? thread->second
                               : threads_.emplace_back(slice.thread, ActivityTimes{}).second;
    times[slice.activity] += slice.duration_ns();
  }

  /// The times of the step's own thread, which add up to its length, and those of all the others.
  [[nodiscard]] std::pair<ActivityTimes, ActivityTimes> end_step(const Event& step) const {
    ActivityTimes own = {};
    ActivityTimes others = {};
    for (const auto& [thread, times] : threads_) (thread == step.thread ? own : others) += times;
    own[Activity::kOther] =
        std::max<int64_t>(0, own[Activity::kOther] + step.duration_ns() - own.total_ns());
    return {own, others};
  }

 private:
  std::vector<std::pair<uint32_t, ActivityTimes>> threads_;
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

  void add(const Event& span) {
    const int64_t ns = span.duration_ns();
    *this += {1, ns, span.self_ns, ns, ns, span.end_ns, span.kind, span.flops};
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
    return *this;
  }

  [[nodiscard]] int64_t mean_ns() const { return total_ns / static_cast<int64_t>(calls); }
  /// The time that its FLOPs took. Where it launched work, the CPU's time says nothing of that.
  [[nodiscard]] int64_t flops_ns() const {
    return flops_device_ns != 0 ? flops_device_ns : total_ns;
  }

  void serialize(auto& archive) {
    archive(calls, total_ns, self_ns, min_ns, max_ns, first_end_ns, kind, flops, device_ns,
            flops_device_ns);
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
