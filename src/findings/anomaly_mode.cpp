// Autograd's anomaly mode is on.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_anomaly_mode(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const auto& patterns = results.get<analysis::PatternStats>();
  PatternTimes cost = patterns[Pattern::kAnomalyStacks];
  cost += patterns[Pattern::kNanChecks];
  const bool has_stacks = patterns[Pattern::kAnomalyStacks].calls != 0;
  const bool has_checks = patterns.level >= Level::kOps;
  step.add_if_worthwhile(
      {"anomaly_mode",
       fmt::format(
           "Autograd's anomaly mode is on. It keeps a stack trace for every node and checks "
           "every gradient for NaN, which takes {}.",
           step.describe(cost)),
       0, "It is meant for debugging: switch it on only to find where a NaN comes from.", "ops",
       has_stacks ? std::string(kAnomalyScope) : "aten::_is_any_true"},
      step.remedy(cost,
                  !has_stacks ? "the time of its checks; the trace lacks that of its stack traces"
                  : has_checks
                      ? "the time of its stack traces and checks"
                      : "the time of its stack traces; this level lacks that of its checks",
                  "torch.autograd.set_detect_anomaly(False)",
                  results.overview().main_settings("anomaly_mode").text("source")),
      found);
}

}  // namespace opscope::findings
