// Some steps take much longer than the rest. There is a finding for each cause.
#include <fmt/format.h>

#include "findings/sentences.h"
#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

using analysis::CauseType;

struct StepsOfCause {
  uint64_t count = 0;
  int64_t excess_ns = 0;
  analysis::StepTimes worst;
};

/// By their kind and their cause.
auto group_slow_steps(const analysis::StepStats& stats) {
  std::map<std::pair<std::string, std::string>, StepsOfCause> groups;
  for (const analysis::ProcessSteps& process : stats.processes) {
    for (size_t i = 0; i < process.kept.size(); ++i) {
      const analysis::StepTimes step = process.step(i);
      if (!step.slow) continue;
      const bool is_gc = step.cause_type == CauseType::kActivity && step.cause == "gc";
      StepsOfCause& steps = groups[{is_gc ? "" : step.kind, step.cause}];
      ++steps.count;
      steps.excess_ns += step.excess_ns;
      if (step.excess_ns > steps.worst.excess_ns) steps.worst = step;
    }
  }
  return groups;
}

bool has_long_prompt(const analysis::StepTimes& step) {
  return step.cause_type == CauseType::kShape && step.kind == kKindNames[kPrefill];
}

std::string describe_cause(const analysis::StepTimes& step) {
  if (step.cause_type == CauseType::kScope) return "the scope " + step.cause;
  if (has_long_prompt(step)) return "a longer prompt";
  if (step.cause_type != CauseType::kActivity) return step.cause;
  if (step.cause == "other") return "code outside any module or scope";
  return step.cause == "gc" ? "garbage collection (gc)" : step.cause;
}

std::string advice_for(const analysis::StepTimes& step, analysis::ReportOptions options) {
  if (step.cause_type == CauseType::kActivity && step.cause == "gc") return std::string(kGcAdvice);
  if (step.cause_type == CauseType::kActivity && step.cause == "data") {
    return "If these steps start an epoch, set persistent_workers=True; if not, look for slow "
           "samples.";
  }
  if (step.cause_type == CauseType::kShape) {
    const bool trains = step.kind == kKindNames[kTrain];
    return (trains ? "Pad or bucket the batches. See their inputs with "
                   : "See their inputs with ") +
           view_options(options, "steps");
  }
  if (step.level == Level::kSteps && step.cause_type != CauseType::kFunction) {
    options.steps = {step.number + 1, step.number + 5};
    return "The budget left its operators out. See those of the next steps with " +
           view_options(options, "ops");
  }
  options.steps = {step.number, step.number + 1};
  return "See what ran in that one with " +
         view_options(options, step.cause_type == CauseType::kFunction ? "python" : "ops");
}

}  // namespace

void find_slow_steps(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.02;
  const auto& stats = results.get<analysis::StepStats>();
  for (const auto& entry : group_slow_steps(stats)) {
    const auto& [count, excess_ns, worst] = entry.second;
    const double share = analysis::ratio(excess_ns, stats.steady.total_ns());
    const std::string activity = worst.cause_type == CauseType::kActivity ? worst.cause : "";
    // Data and compilations have findings of their own, and other kinds of work their shares.
    if (share < kLeastShare || worst.cause_type == CauseType::kKind || activity == "compile" ||
        find_kind(found, activity) != nullptr) {
      continue;
    }
    found.push_back(
        {activity == "gc" ? "gc" : "slow_steps",
         fmt::format(
             "{} ran slow because of {}, which cost {} of the time. Step {} took {} against "
             "a median of {}{}{}.",
             count_of(count, "step"), describe_cause(worst), format_share(share), worst.number,
             format_ns(worst.wall_ns), format_ns(stats.kinds.at(worst.kind).median_ns()),
             stats.kinds.size() > 1 && !worst.kind.empty() ? " for " + worst.kind : "",
             worst.function.empty() ? ""
                                    : fmt::format(", and spent {} in {}",
                                                  format_ns(worst.function_ns), worst.function)),
         share, advice_for(worst, results.options), "steps", std::to_string(worst.number),
         !has_long_prompt(worst), worst.function.empty() ? "" : worst.cause});
    // A larger input is more work, which no change takes away.
    if (worst.cause_type == CauseType::kShape) continue;
    const SteadyStep step(results);
    found.back().remedy = {std::llround(step.mean_ns(excess_ns)),
                           "the excess of those steps over the median, spread over all",
                           activity == "gc" ? kGcFix : ""};
  }
}

}  // namespace opscope::findings
