// Attention stores all its scores, where a fused kernel would not.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_attention(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const auto& patterns = results.get<analysis::PatternStats>();
  const PatternTimes cost = patterns[Pattern::kAttention];
  if (cost.calls == 0) return;
  const PatternPlace place = place_of(results, Pattern::kAttention);
  const bool is_math = 2 * patterns[Pattern::kMathAttention].calls > cost.calls;
  const bool drops_on_cpu =
      !step.on_gpu && 2 * patterns[Pattern::kAttentionDropout].calls > cost.calls;
  std::string fix = "F.scaled_dot_product_attention(query, key, value)";
  std::string advice = R"(In transformers, load the model with attn_implementation="sdpa".)";
  if (drops_on_cpu) {
    fix = "F.scaled_dot_product_attention(query, key, value, dropout_p=0.0)";
    advice =
        "The CPU's fused kernel has no dropout. Training without attention's dropout changes the "
        "results.";
  } else if (is_math) {
    fix = "with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):";
    advice = "If no fused kernel takes these inputs, torch then says why.";
  } else if (place.module_type == "MultiheadAttention") {
    fix = "attention(query, key, value, need_weights=False)";
    advice = "nn.MultiheadAttention is fused only if it need not return the weights.";
  }
  step.add_if_worthwhile(
      {"attention",
       fmt::format("Attention {}{}. Its passes over the scores take {}.",
                   is_math ? "runs on the math backend" : "is written out", place.words,
                   step.describe(cost)),
       0, advice, "modules", place.module},
      step.remedy(cost, "the time on its scores, less a product that a fused backward repeats", fix,
                  place.source),
      found);
}

}  // namespace opscope::findings
