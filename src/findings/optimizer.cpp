// The optimizer passes over its tensors more often than it needs to.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

/// How many times a step reads or writes a tensor of each parameter's size, by torch's source.
struct OptimizerPasses {
  std::string_view type;
  double unfused;
  double fused;
};

constexpr auto kOptimizerPasses = std::to_array<OptimizerPasses>(
    {{"AdamW", 20, 7}, {"Adam", 18, 7}, {"Adagrad", 11, 5}, {"SGD", 8, 5}});

/// An imported trace has no settings, but names the class in a scope.
Settings optimizer_settings(const analysis::Results& results) {
  constexpr std::string_view kPrefix = "Optimizer.step#";
  Settings settings = results.overview().main_settings("optimizer", "tensors");
  for (const auto& [name, times] : results.get<analysis::SteadyState>().operators.ranked) {
    if (!settings.values.empty() || !name.starts_with(kPrefix)) continue;
    const std::string type = name.substr(kPrefix.size(), name.rfind('.') - kPrefix.size());
    settings.values = {{"type", type}, {"torch_type", type}};
  }
  return settings;
}

bool uses_momentum(const analysis::Results& results, const Settings& settings) {
  const std::string momentum = settings.text("momentum");
  if (!momentum.empty()) return momentum != "0" && momentum != "0.0";
  return results.get<analysis::SteadyState>().operators.by_name.contains("aten::_foreach_mul_");
}

}  // namespace

void find_optimizer(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const auto& patterns = results.get<analysis::PatternStats>();
  const Settings settings = optimizer_settings(results);
  const std::string type = settings.text("torch_type");
  const PatternTimes single = patterns[Pattern::kOptimizerCalls];
  const PatternTimes lists = patterns[Pattern::kOptimizerListCalls];
  const PatternTimes arithmetic = patterns[Pattern::kOptimizerArithmetic];
  const auto& operators = results.get<analysis::SteadyState>().operators.by_name;
  const bool is_fused = settings.is_on("fused") || operators.contains("aten::_fused_adam_") ||
                        operators.contains("aten::_fused_adamw_") ||
                        operators.contains("aten::_fused_adagrad_") ||
                        operators.contains("aten::_fused_sgd_");
  if (type.empty() || is_fused || settings.is_on("differentiable")) return;
  const PatternTimes all{
      0, step.mean_ns(results.get<analysis::StepStats>().steady[Activity::kOptimizer]),
      arithmetic.device_ns};
  const bool is_loop = single.calls > lists.calls * 4;
  const auto* passes = std::ranges::find(kOptimizerPasses, type, &OptimizerPasses::type);
  const bool can_fuse =
      passes != kOptimizerPasses.end() && (type != "SGD" || uses_momentum(results, settings));
  const std::string name = settings.text("type");
  Remedy remedy;
  if (can_fuse) {
    const double part = 1 - passes->fused / passes->unfused;
    // A fused step still makes two small calls for each tensor, which count its steps.
    const double calls_part =
        std::max(part, 1 - analysis::ratio(2 * settings.number("tensors"), single.calls));
    const double calling_ns = is_loop && settings.number("tensors") != 0
                                  ? std::max(0.0, all.host_ns - arithmetic.host_ns)
                                  : 0;
    remedy = step.remedy(
        {0, calling_ns * calls_part + (all.host_ns - calling_ns) * part, all.device_ns * part},
        fmt::format("a fused kernel makes {} of its {} passes over memory, and fewer calls",
                    passes->fused, passes->unfused),
        name + "(..., fused=True)", settings.text("source"));
  } else if (step.on_gpu && is_loop) {
    remedy = step.remedy({0, all.host_ns}, "at most the CPU's time in its loop",
                         settings.text("foreach") == "False" || passes != kOptimizerPasses.end()
                             ? name + "(..., foreach=True)"
                             : "torch._foreach_add_(params, grads, alpha=-lr)  # One call for all",
                         settings.text("source"));
  }
  step.add_if_worthwhile(
      {"optimizer",
       fmt::format("The optimizer {} is not fused{}, and takes {}.", name,
                   is_loop ? ": it loops over the parameters" : "", step.describe(all)),
       0, "See its part of each step with " + view_options(results.options, "steps"), "steps",
       name},
      std::move(remedy), found);
}

}  // namespace opscope::findings
