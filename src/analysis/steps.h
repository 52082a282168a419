// Where does a step go, why was this one slow, and is the loop input-bound?
#pragma once

#include "analysis/analysis.h"
#include "analysis/packed_vector.h"
#include "analysis/slow_steps.h"
#include "analysis/statistics.h"

namespace opscope::analysis {

// StepRows::kShown keeps these many of a process's steps, besides the warm-up and the slow ones.
inline constexpr size_t kFirstStepsKept = 50;
inline constexpr size_t kLastStepsKept = 5;

struct ProcessSteps {
  ProcessWindow window;
  uint64_t count = 0;            // Of its complete steps.
  PackedVector<StepTimes> kept;  // Those that the options ask for. Read them through `step`.
  std::map<ContextIndex, std::string> cause_labels;
  /// Windows that are too short for any step to stand out. All their steps are kept.
  uint64_t short_windows = 0;

  [[nodiscard]] StepTimes step(size_t index) const;
  void serialize(auto& archive) { archive(window, count, kept, cause_labels, short_windows); }
};

/// The time of one kind of work: its steps without the other kinds in them, and its calls in
/// others.
struct KindWork {
  uint64_t calls = 0;
  int64_t ns = 0;
  int64_t measured_ns = 0;

  KindWork& operator+=(const KindWork& other) {
    calls += other.calls;
    ns += other.ns;
    measured_ns += other.measured_ns;
    return *this;
  }
  void serialize(auto& archive) { archive(calls, ns, measured_ns); }
};

struct KindStats {
  /// Of its steps after the warm-up, each without an evaluation that most of them lack. Ordered for
  /// the usual quantiles once it is finalized.
  std::vector<int64_t> walls_ns;
  std::vector<int64_t> measured_walls_ns;
  KindWork steady;
  KindWork warmup;  // Only its calls, so without the program's start-up.

  [[nodiscard]] int64_t median_ns() const { return quantile(walls_ns, kMedianShare); }
  /// A kind that ran only during the warm-up is still a part of the job.
  [[nodiscard]] const KindWork& work() const { return steady.ns != 0 ? steady : warmup; }
  void serialize(auto& archive) { archive(walls_ns, measured_walls_ns, steady, warmup); }
};

/// What ended a step.
enum class StepRule : uint8_t { kOptimizer, kRootCall, kManual, kProfiler };

/// Times are as in StepTimes, unless they are called measured.
struct StepStats {
  std::vector<ProcessSteps> processes;
  std::map<std::string, KindStats> kinds;
  std::map<StepRule, uint64_t> rules;  // With their counts of steps.
  bool has_requests = false;
  bool has_collectives = false;
  uint64_t warmup_steps = 0;
  ActivityTimes warmup = {};
  int64_t measured_warmup_ns = 0;
  /// The steps before it warm up in some process, and take up to `start_up_ns` in any.
  uint64_t first_steady_step = 0;
  int64_t start_up_ns = 0;  // As measured.
  // Of the steps after the warm-up.
  uint64_t steady_steps = 0;
  ActivityTimes steady = {};
  int64_t measured_steady_ns = 0;
  uint64_t preempted_steps = 0;
  // Of the DataLoader's workers.
  uint64_t workers = 0;
  uint64_t worker_batches = 0;
  int64_t worker_ns = 0;
  int64_t worker_busy_ns = 0;

  /// The one with the most steps. There must be a steady step.
  [[nodiscard]] const std::pair<const std::string, KindStats>& main_kind() const {
    return *std::ranges::max_element(kinds, {}, [](auto& it) { return it.second.walls_ns.size(); });
  }
  [[nodiscard]] double share(Activity of) const { return ratio(steady[of], steady.total_ns()); }
  [[nodiscard]] double worker_busy_share() const { return ratio(worker_busy_ns, worker_ns); }
  [[nodiscard]] bool has_time_in(Activity it) const { return warmup[it] + steady[it] != 0; }

  void merge(StepStats&& later);
  void serialize(auto& archive) {
    archive(processes, kinds, rules, has_requests, warmup_steps, warmup.values(), first_steady_step,
            start_up_ns, steady_steps, steady.values(), preempted_steps, workers, worker_ns,
            worker_busy_ns, measured_warmup_ns, measured_steady_ns, worker_batches,
            has_collectives);
  }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(StepStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
