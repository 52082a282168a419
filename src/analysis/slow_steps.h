// Decides which steps were slow, and why.
#pragma once

#include <functional>

#include "analysis/times.h"

namespace opscope::analysis {

struct StepTimes {
  uint64_t number = 0;
  int64_t wall_ns = 0;
  ActivityTimes activities = {};  // They add up to wall_ns.
  int64_t preempted_ns = 0;
  int64_t device_ns = 0;
  int64_t peak_bytes = 0;
  std::string inputs;

  // The SlowStepDetector sets the rest.
  bool warmup = false;
  bool slow = false;
  bool only_preempted = false;  // It would count as slow but for preempted_ns.
  int64_t excess_ns = 0;        // Of a slow one, over the median.
  std::string cause;            // Of a slow one: "shape", an activity's word or a module's label.
  ContextIndex cause_context = kOutside;  // Stands for that label until the process has ended.

  void serialize(auto& archive) {
    archive(number, wall_ns, activities.values(), preempted_ns, device_ns, peak_bytes, inputs,
            warmup, slow, excess_ns, cause, cause_context);
  }
};

/// A step, with what it takes to explain it if it turns out slow.
struct MeasuredStep {
  StepTimes times;
  int64_t any_gc_ns = 0;      // Any thread's collection stops them all.
  std::vector<float> own_ns;  // By context.
};

/// Compares a step with the few hundred around it, so memory does not grow with the run, and a run
/// may change its pace. Steps come out in the order they went in, but later.
class SlowStepDetector {
 public:
  explicit SlowStepDetector(std::function<void(StepTimes)> take) : take_(std::move(take)) {}

  void add(MeasuredStep step, const Process& process);
  void flush(const Process& process) { release(window_.size(), process); }

  /// The earliest step from `number` on that has not come out yet, or null.
  StepTimes* find(uint64_t number);

 private:
  void release(size_t count, const Process& process);

  std::function<void(StepTimes)> take_;
  std::vector<MeasuredStep> window_;
};

}  // namespace opscope::analysis
