// Autograd records a graph that nothing runs.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_unused_gradients(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const double nodes = results.get<analysis::PatternStats>()[Pattern::kNodesMade].calls;
  if (nodes == 0 || results.get<analysis::StepStats>().has_time_in(Activity::kBackward) ||
      results.get<analysis::SteadyState>().modules.total().backward_ns != 0) {
    return;
  }
  const double node_ns = cost_of_node_ns(results.overview());
  Remedy remedy = step.remedy(
      {0, nodes * node_ns}, format_ns(node_ns) + " for each node", "with torch.no_grad():",
      results.overview().main_settings("model", "parameters").text("source"));
  // It wastes memory even where it costs little time.
  const bool is_alarm = step.share(step.shortening_ns(nodes * node_ns)) >= kLeastSavingShare;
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
