// Some steps take much longer than the rest. There is a finding for each cause.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

struct StepsOfCause {
  uint64_t count = 0;
  int64_t excess_ns = 0;
  analysis::StepTimes worst;
};

std::map<std::string, StepsOfCause> slow_steps_by_cause(const analysis::StepStats& stats) {
  std::map<std::string, StepsOfCause> by_cause;
  for (const analysis::ProcessSteps& process : stats.processes) {
    for (size_t i = 0; i < process.kept.size(); ++i) {
      const analysis::StepTimes step = process.step(i);
      if (!step.slow) continue;
      StepsOfCause& steps = by_cause[step.cause];
      ++steps.count;
      steps.excess_ns += step.excess_ns;
      if (step.excess_ns > steps.worst.excess_ns) steps.worst = step;
    }
  }
  return by_cause;
}

std::string advice_for_cause(const std::string& cause) {
  if (cause == "gc") return std::string(kGcAdvice);
  if (cause == "data") {
    return "If these steps start an epoch, set persistent_workers=True; if not, look for slow "
           "samples.";
  }
  if (cause == "shape") return "See their inputs in --view steps, and pad or bucket the batches.";
  return "See what ran in one with --view ops --steps A:B.";
}

}  // namespace

void find_slow_steps(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.02;
  const auto& stats = results.get<analysis::StepStats>();
  for (const auto& [cause, steps] : slow_steps_by_cause(stats)) {
    const double share = analysis::ratio(steps.excess_ns, stats.steady.total_ns());
    // Data and compilations have findings of their own.
    if (share < kLeastShare || cause == "compile" || find_kind(found, cause) != nullptr) continue;
    found.push_back(
        {cause == "gc" ? "gc" : "slow_steps",
         fmt::format(
             "{} ran slow because of {}, which cost {} of the time. Step {} took {} against "
             "a median of {}.",
             count_of(steps.count, "step"), cause == "gc" ? "garbage collection (gc)" : cause,
             format_share(share), steps.worst.number, format_ns(steps.worst.wall_ns),
             format_ns(stats.median_ns())),
         share, advice_for_cause(cause), "steps", std::to_string(steps.worst.number)});
  }
}

}  // namespace opscope::findings
