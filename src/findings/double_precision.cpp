// The model computes in float64.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_double_precision(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const auto& patterns = results.get<analysis::PatternStats>();
  const Settings model = results.overview().main_settings("model", "parameters");
  const bool is_model = 2 * model.number("float64_parameters") > model.number("parameters");
  // Only arguments and the names of some kernels tell an operator's dtype.
  const bool is_assumed = is_model && (patterns.level < Level::kShapes || step.on_gpu);
  PatternTimes cost = patterns[is_assumed ? Pattern::kArithmetic : Pattern::kFloat64];
  if (is_assumed && patterns.level < Level::kOps) {
    const analysis::ActivityTimes& times = results.get<analysis::StepStats>().steady;
    cost.host_ns = step.mean_ns(times[Activity::kForward] + times[Activity::kBackward]);
  }
  if (step.on_gpu) cost.host_ns = 0;
  step.add_if_worthwhile(
      {"double_precision",
       fmt::format("{} float64, and computing in it takes {}.",
                   is_model ? "The model's parameters are" : "Some tensors are",
                   step.describe(cost)),
       0,
       "NumPy's arrays are float64 by default, and so are tensors that are made from them." +
           (patterns.level < Level::kShapes
                ? ""
                : " See the calls with " + view_options(results.options, "calls")),
       patterns.level < Level::kShapes ? "ops" : "calls"},
      step.remedy({0, cost.host_ns / 2, cost.device_ns / 2},
                  "float32 has half the bytes, and twice the values in each instruction",
                  is_model ? "model.float(); inputs = inputs.float()" : "tensor = tensor.float()",
                  is_model ? model.text("source") : place_of(results, Pattern::kFloat64).source),
      found);
}

}  // namespace opscope::findings
