// Every step casts, rearranges or clones tensors at length.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_copies(const analysis::Results& results, Findings& found) {
  // Most models need some.
  constexpr double kLeastShare = 0.1;
  struct CopyKind {
    Pattern pattern;
    const char* what;
    const char* fix;
  };
  constexpr std::array kKinds = {
      CopyKind{Pattern::kCast, "Casts", "tensor = tensor.to(dtype)  # Once, outside the loop"},
      CopyKind{Pattern::kLayoutChange, "Changes of layout",
               "tensor = tensor.contiguous()  # Once, outside the loop"},
      CopyKind{Pattern::kClone, "Clones",
               "tensor.detach()  # For clone(), if nothing writes to it"}};
  const SteadyStep step(results);
  const auto& patterns = results.get<analysis::PatternStats>();
  const CopyKind& kind = *std::ranges::max_element(kKinds, {}, [&](const CopyKind& it) {
    return step.shortening_ns(patterns[it.pattern].host_ns, patterns[it.pattern].device_ns);
  });
  const PatternTimes cost = patterns[kind.pattern];
  const PatternPlace place = place_of(results, kind.pattern);
  step.add_if_worthwhile(
      {"copies",
       fmt::format("{} copy tensors for {}{}.", kind.what, step.describe(cost), place.words), 0,
       "Keep each tensor in the dtype and layout that it is used in.", "ops", "aten::copy_"},
      step.remedy(cost, "the time of those copies, if they all go", kind.fix, place.source), found,
      kLeastShare);
}

}  // namespace opscope::findings
