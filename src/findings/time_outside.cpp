// Much of the time is in no module, and no other finding says why.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/units.h"

namespace opscope::findings {

void find_time_outside(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.25;
  const auto& steady = results.get<analysis::SteadyState>();
  const auto& steps = results.get<analysis::StepStats>();
  // A replay calls no module, so its time is outside them all.
  if (steady.modules.modules.empty() || find_kind(found, "cuda_graphs") != nullptr) return;
  const double share = steady.share(steady.modules.outside.net_ns(results.options));
  double explained = steps.share(Activity::kCompile);
  for (const Finding& it : found) {
    const bool is_outside = it.kind == "data" || it.kind == "gc" || it.kind == "straggler" ||
                            it.kind == "python" || it.kind == "gil";
    if (is_outside || (it.kind == "slow_steps" && it.is_alarm)) explained += it.share;
    if (it.kind == "optimizer") explained += steps.share(Activity::kOptimizer);
  }
  if (share - explained < kLeastShare) return;
  std::vector<std::string> parts;
  double rest = share;
  for (const auto& [activity, words] :
       {std::pair(Activity::kOptimizer, "the optimizer"), {Activity::kData, "waiting for data"}}) {
    const double part = std::min(rest, steady.share(steps.steady[activity]));
    if (part >= 0.01) parts.push_back(fmt::format("{} in {}", format_share(part), words));
    rest -= part;
  }
  parts.push_back((parts.empty() ? "it is" : format_share(rest)) + " in the loop's other code");
  const bool is_optimizer = 2 * steady.share(steps.steady[Activity::kOptimizer]) > share;
  const std::string functions = describe_functions(
      results.get<analysis::FunctionStats>().steady(steps.first_steady_step).other, 2);
  found.push_back({"outside",
                   fmt::format("{} of the time is outside any module: {}.{}", format_share(share),
                               fmt::join(parts, ", "),
                               functions.empty() ? "" : " That code spends " + functions + "."),
                   share,
                   is_optimizer
                       ? "Try the optimizer's fused=True or foreach=True, or a larger batch."
                   : !functions.empty()
                       ? "See the loop's functions with " + view_options(results.options, "python")
                       : "Name the parts of the loop with opscope.scope, and find them with " +
                             view_options(results.options, "ops"),
                   "steps", "", false});
}

}  // namespace opscope::findings
