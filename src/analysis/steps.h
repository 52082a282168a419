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
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  uint64_t count = 0;            // Of its complete steps.
  PackedVector<StepTimes> kept;  // Those that the options ask for. Read them through `step`.
  std::map<ContextIndex, std::string> cause_labels;

  [[nodiscard]] StepTimes step(size_t index) const;
  void serialize(auto& archive) { archive(pid, rank, count, kept, cause_labels); }
};

struct StepStats {
  std::vector<ProcessSteps> processes;
  uint64_t warmup_steps = 0;
  ActivityTimes warmup = {};
  // Of the steps after the warm-up.
  std::vector<int64_t> walls_ns;  // Ascending, once it is finalized.
  ActivityTimes steady = {};
  uint64_t preempted_steps = 0;
  // Of the DataLoader's workers.
  uint64_t workers = 0;
  int64_t worker_ns = 0;
  int64_t worker_busy_ns = 0;

  [[nodiscard]] int64_t median_ns() const { return quantile_ns(kMedianShare); }
  [[nodiscard]] int64_t quantile_ns(double share) const {
    return walls_ns.empty() ? 0 : walls_ns[nearest_rank(walls_ns.size(), share)];
  }
  [[nodiscard]] double share(Activity of) const { return ratio(steady[of], steady.total_ns()); }
  [[nodiscard]] double worker_busy_share() const { return ratio(worker_busy_ns, worker_ns); }
  [[nodiscard]] bool has_time_in(Activity it) const { return warmup[it] + steady[it] != 0; }

  void merge(StepStats&& later);
  void serialize(auto& archive) {
    archive(processes, warmup_steps, warmup.values(), walls_ns, steady.values(), preempted_steps,
            workers, worker_ns, worker_busy_ns);
  }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(StepStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
