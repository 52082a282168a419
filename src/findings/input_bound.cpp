// The loop waits for its DataLoader.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/units.h"

namespace opscope::findings {

std::string describe_workers(const analysis::StepStats& steps) {
  if (steps.workers == 0) return "";
  return fmt::format(", and its workers were busy {} of theirs",
                     format_share(steps.worker_busy_share()));
}

std::string describe_loading(const analysis::FunctionCauses& causes) {
  const bool has_workers = !causes.workers.chains.empty();
  const std::string functions = describe_functions(has_workers ? causes.workers : causes.data, 2);
  if (functions.empty()) return "";
  return fmt::format(" {} {}.", has_workers ? "While loading, the workers spend" : "Loading spends",
                     functions);
}

void find_input_bound(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.15;
  const auto& steps = results.get<analysis::StepStats>();
  const double share = steps.share(Activity::kData);
  // While the GPU stays busy, the wait is hidden behind its work.
  if (share < kLeastShare || results.get<analysis::StallStats>().busy_share() >= kGpuBoundShare) {
    return;
  }
  std::string advice =
      "Give the DataLoader workers (num_workers), or make a sample cheaper to load.";
  if (steps.workers != 0) {
    advice = steps.worker_busy_share() > 0.5
                 ? "Raise num_workers, or make a sample cheaper to load."
                 : "The workers are often idle: set persistent_workers=True, or raise "
                   "prefetch_factor.";
  }
  found.push_back(
      {"data",
       fmt::format(
           "The loop is input-bound: it waited for data from the DataLoader {} of the time{}.{}",
           format_share(share), describe_workers(steps),
           describe_loading(
               results.get<analysis::FunctionStats>().steady(steps.first_steady_step))),
       share, advice, "steps"});
}

}  // namespace opscope::findings
