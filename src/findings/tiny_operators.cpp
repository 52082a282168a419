// Python and autograd take much of the time, between operators that do little.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_tiny_operators(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.25;
  const SteadyStep step(results);
  const auto& steady = results.get<analysis::SteadyState>();
  const auto& patterns = results.get<analysis::PatternStats>();
  const bool is_compiled =
      !results.overview().settings_of("graph").empty() ||
      std::ranges::any_of(steady.modules.modules, &analysis::ModuleTotals::compiled) ||
      !results.get<analysis::CompileStats>().runs.empty() ||
      steady.operators.by_name.contains("TorchDynamo Cache Lookup");
  // These two add to the cost of every operator, and take one line to mend.
  const bool is_inflated = std::ranges::any_of(found, [](const Finding& it) {
    return it.is_alarm && (it.kind == "anomaly_mode" || it.kind == "unused_gradients");
  });
  if (patterns.level < Level::kOps || is_compiled || is_inflated) return;
  const bool has_model = patterns[Pattern::kDispatch].calls != 0;
  PatternTimes cost = patterns[has_model ? Pattern::kDispatch : Pattern::kDispatchOutside];
  // That lies inside the operators, and a graph has one node for them all.
  const double nodes_ns = patterns[Pattern::kNodesMade].calls * cost_of_node_ns(results.overview());
  cost.host_ns += nodes_ns;
  const bool generates =
      results.get<analysis::StepStats>().kinds.contains(std::string(kKindNames[kDecode]));
  step.add_if_worthwhile(
      {"tiny_operators",
       fmt::format("The loop is bound by dispatch: around its {}, Python and autograd take {}.",
                   count_of(static_cast<uint64_t>(std::llround(cost.calls)), "call"),
                   step.describe(cost)),
       0,
       "A larger batch also spreads that cost. See the operators with " +
           view_options(results.options, "ops"),
       "ops"},
      step.remedy(cost,
                  results.overview().is_imported
                      ? "at most the time between operators, which includes the profiler's own"
                  : nodes_ns != 0 ? "the time between operators and for making autograd's nodes"
                                  : "the time between operators, which a graph does not have",
                  !has_model ? "function = torch.compile(function)"
                  : step.on_gpu
                      ? R"(model = torch.compile(model, mode="reduce-overhead")  # CUDA graphs)"
                  : generates ? "model.forward = torch.compile(model.forward, dynamic=True)"
                              : "model = opscope.trace(model)  # Or torch.compile(model)",
                  results.overview().main_settings("model", "parameters").text("source")),
      found, kLeastShare);
}

}  // namespace opscope::findings
