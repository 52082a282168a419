// Decides which steps were slow for their kind, and why.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "analysis/function_times.h"
#include "analysis/times.h"
#include "model/kinds.h"

namespace opscope::analysis {

inline constexpr uint64_t kMostWarmupSteps = 3;
inline constexpr size_t kFewestStepsToCompare = 3;

enum class CauseType : uint8_t { kNone, kActivity, kShape, kModule, kScope, kKind, kFunction };

/// Its times are net of the recorder's, unless the options ask for them raw.
struct StepTimes {
  uint64_t number = 0;
  int64_t wall_ns = 0;
  ActivityTimes activities = {};  // They add up to wall_ns.
  ActivityTimes taken_out = {};   // With these, they are as measured.
  int64_t recorder_ns = 0;
  Level level = Level::kOps;
  int64_t preempted_ns = 0;
  int64_t device_ns = 0;
  int64_t comm_ns = 0;  // Of the collectives that it issued.
  int64_t peak_bytes = 0;
  std::string inputs;
  std::string kind;
  std::string other_function;  // The Python function with most of its "other" time, if sampled.

  // The SlowStepDetector sets the rest.
  bool warmup = false;
  bool slow = false;
  bool only_preempted = false;  // It would count as slow but for preempted_ns.
  int64_t excess_ns = 0;        // Of a slow one, over the median.
  /// Of a slow one, and of one that holds an evaluation which most do not.
  CauseType cause_type = CauseType::kNone;
  std::string cause;
  // If that is a function: with its source and its caller, and its time above the usual.
  std::string function;
  int64_t function_ns = 0;
  ContextIndex cause_context =
      kOutside;  // Stands for a module's label until the process has ended.

  [[nodiscard]] int64_t measured_ns() const { return wall_ns + taken_out.total_ns(); }
  /// Of a part of the step that is known only as measured.
  [[nodiscard]] int64_t net_ns(int64_t part_ns) const {
    return part_ns - static_cast<int64_t>(static_cast<double>(part_ns) *
                                          ratio(taken_out.total_ns(), measured_ns()));
  }

  void serialize(auto& archive) {
    archive(number, wall_ns, activities.values(), taken_out.values(), recorder_ns, level,
            preempted_ns, device_ns, peak_bytes, inputs, kind, warmup, slow, excess_ns, cause_type,
            cause, cause_context, other_function, function, function_ns, comm_ns);
  }
};

/// A step, with what it takes to explain it if it turns out slow.
struct MeasuredStep {
  StepTimes times;
  KindIndex kind = kNoKind;
  uint32_t thread = 0;
  int64_t any_gc_ns = 0;             // Any thread's collection stops them all.
  std::vector<float> own_ns;         // By context.
  std::vector<KindTime> root_calls;  // As measured.
  /// By name and context, of the scopes that lie wholly in it.
  std::map<std::pair<NameIndex, ContextIndex>, int64_t> scopes_ns;
  FunctionTimes other;          // Of its own thread.
  int64_t unusual_eval_ns = 0;  // The SlowStepDetector sets this.

  /// What its own thread spent in calls of another kind.
  [[nodiscard]] int64_t nested_ns(KindIndex other) const;
  void clear();
};

/// Compares a step with those of its kind among the few hundred around it, so memory does not grow
/// with the run, and a run may change its pace. Steps come out in the order they went in, but
/// later.
class SlowStepDetector {
 public:
  explicit SlowStepDetector(std::function<void(const MeasuredStep&)> take)
      : take_(std::move(take)) {}

  /// Leaves in its place a step that has come out, so that its memory is used again.
  void add(std::unique_ptr<MeasuredStep>& step, const Process& process);
  void flush(const Process& process) { release(window_.size(), process); }

  /// The earliest step from `number` on that has not come out yet, or null.
  StepTimes* find(uint64_t number);

 private:
  void release(size_t count, const Process& process);

  std::function<void(const MeasuredStep&)> take_;
  std::vector<std::unique_ptr<MeasuredStep>> window_;
  std::vector<std::unique_ptr<MeasuredStep>> spare_;
  /// The last few of each kind that have come out, since the window may hold few of a kind.
  std::map<KindIndex, std::deque<MeasuredStep>> earlier_;
  bool saw_start_ = false;  // If not, the first step of a kind here may not be the run's.
};

}  // namespace opscope::analysis
