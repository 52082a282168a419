// Which Python functions are behind the time that no module explains?
#pragma once

#include "analysis/analysis.h"
#include "analysis/function_times.h"
#include "analysis/slow_steps.h"

namespace opscope::analysis {

/// But for the workers', these are times of the thread that ends the steps, or of the main thread.
struct FunctionCauses {
  FunctionTimes all;
  FunctionTimes outside;  // In no module, and not in backward.
  FunctionTimes other;    // In no phase either.
  FunctionTimes data;     // Loading it.
  FunctionTimes workers;  // The same, in a DataLoader's workers.
  // In no operator, and not waiting for the GIL.
  FunctionTimes plain_other;
  FunctionTimes plain_in_modules;
  SampledTime gil_wait;
  std::map<std::string, FunctionTimes> gil_holders;  // Meanwhile, by their thread's name.

  FunctionCauses& operator+=(const FunctionCauses& more);
  void serialize(auto& archive) {
    archive(all, outside, other, data, workers, plain_other, plain_in_modules, gil_wait,
            gil_holders);
  }
};

struct FunctionStats {
  /// One for each step that may turn out to be warm-up, and one for the other whole steps.
  std::array<FunctionCauses, kMostWarmupSteps + 1> parts;
  FunctionCauses partial_steps;
  FunctionCauses without_steps;  // Of the processes that have no whole step.
  bool has_steps = false;

  /// Of the steps from `first` to before `end`. The last part stands for all the later ones.
  [[nodiscard]] FunctionCauses of_steps(uint64_t first, uint64_t end = UINT64_MAX) const;
  /// Of all the time, if no process has a whole step.
  [[nodiscard]] FunctionCauses steady(uint64_t first_steady_step) const;
  [[nodiscard]] FunctionCauses whole() const;

  void merge(FunctionStats&& later);
  void serialize(auto& archive) { archive(parts, partial_steps, without_steps, has_steps); }
};

std::unique_ptr<Analysis> make_analysis(FunctionStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
