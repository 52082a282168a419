// Autograd records a graph that nothing runs.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_unused_gradients(const analysis::Results& results, Findings& found) {
  // To make a node, save its tensors and free them. docs/findings.md has the measurement.
  constexpr double kNodeNs = 3000;
  const SteadyStep step(results);
  const double nodes = results.get<analysis::PatternStats>()[Pattern::kNodesMade].calls;
  if (nodes == 0 || results.get<analysis::StepStats>().has_time_in(Activity::kBackward) ||
      results.get<analysis::SteadyState>().modules.total().backward_ns != 0) {
    return;
  }
  Remedy remedy =
      step.remedy({0, nodes * kNodeNs}, "3 µs for each node", "with torch.no_grad():",
                  results.overview().main_settings("model", "parameters").text("source"));
  // It wastes memory even where it costs little time.
  const bool is_alarm = step.share(step.shortening_ns(nodes * kNodeNs)) >= kLeastSavingShare;
  step.add_if_worthwhile(
      {"unused_gradients",
       fmt::format("The loop records gradients and never calls backward: autograd makes {} a step.",
                   count_of(static_cast<uint64_t>(std::ceil(nodes)), "node")),
       0,
       "That also frees each activation once it has been used. torch.inference_mode() saves a "
       "little more.",
       "steps", "", is_alarm},
      std::move(remedy), found, 0);
}

}  // namespace opscope::findings
