// A GPU multiplies matrices in float32, without its tensor cores.
#include <fmt/format.h>

#include "analysis/peaks.h"
#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_float32_products(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const PatternTimes cost = results.get<analysis::PatternStats>()[Pattern::kFloat32Products];
  if (cost.device_ns == 0) return;
  const analysis::Peaks peaks = analysis::find_peaks(results.overview(), {}, {.of_gpu = true});
  const bool has_tf32 = peaks.flops_per_s_of("tf32") > peaks.flops_per_s_of("float32");
  const double faster = peaks.flops_per_s_of(has_tf32 ? "tf32" : "float16");
  if (faster == 0) return;
  const double part = 1 - peaks.flops_per_s_of("float32") / faster;
  step.add_if_worthwhile(
      {"float32_products",
       fmt::format(
           "Products and convolutions in float32 leave the tensor cores unused, and take {}.",
           step.describe(cost)),
       0,
       "It rounds more, so compare the loss. See the kernels with " +
           view_options(results.options, "kernels"),
       "kernels"},
      step.remedy(
          {0, 0, cost.device_ns * part},
          fmt::format("at most, by the data sheet's {}/s in {} against {}/s", format_flops(faster),
                      has_tf32 ? "TF32" : "float16", format_flops(peaks.flops_per_s_of("float32"))),
          has_tf32 ? R"(torch.set_float32_matmul_precision("high"))"
                   : R"(with torch.autocast("cuda", torch.float16):)",
          results.overview().main_settings("model", "parameters").text("source")),
      found);
}

}  // namespace opscope::findings
