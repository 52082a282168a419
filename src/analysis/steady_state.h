// Where does the time go once the job has warmed up?
#pragma once

#include "analysis/modules.h"
#include "analysis/operators.h"
#include "analysis/steps.h"

namespace opscope::analysis {

struct SteadyState {
  struct Part {
    ModuleStats modules;
    OperatorStats operators;

    void merge(Part&& later);
    void serialize(auto& archive) { archive(modules, operators); }
  };

  /// One for each step that may turn out to be warm-up, and one for all the rest.
  std::array<Part, kMostWarmupSteps + 1> parts;
  /// A step that the records end in. It counts only if there is no steady step.
  Part unfinished;
  /// Its time in modules and its number, in the process where that time is the longest.
  std::pair<int64_t, uint64_t> longest_unfinished;

  // Once it is finalized. Time outside the modules counts only where it lies in a whole step.
  // Repeated layers are folded.
  ModuleStats modules;
  OperatorStats operators;
  int64_t total_ns = 0;            // Net. Processes count side by side.
  bool has_several_roots = false;  // With those of the warm-up.

  /// Threads and streams together may be busy for longer than the steps took.
  [[nodiscard]] double share(int64_t ns) const { return std::min(1.0, ratio(ns, total_ns)); }
  /// Of an operator. Together they may have more than the steps do, as in workers.
  [[nodiscard]] double self_share(int64_t ns, const ReportOptions& options) const {
    return ratio(ns, std::max(total_ns, operators.all.net_self_ns(options)));
  }

  void merge(SteadyState&& later);
  void serialize(auto& archive) { archive(parts, unfinished, longest_unfinished); }
  void finalize(const ReportOptions& options, const StepStats& steps, int64_t wall_ns);
};

std::unique_ptr<Analysis> make_analysis(SteadyState& result, const ReportOptions& options);

}  // namespace opscope::analysis
