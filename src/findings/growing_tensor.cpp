// A loop grows a tensor with cat, which copies all of it each time.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_growing_tensor(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const PatternTimes cost = results.get<analysis::PatternStats>()[Pattern::kGrowingCat];
  const PatternPlace place = place_of(results, Pattern::kGrowingCat);
  const bool is_cache =
      results.get<analysis::StepStats>().kinds.contains(std::string(kKindNames[kDecode]));
  step.add_if_worthwhile(
      {"growing_tensor",
       fmt::format("torch.cat grows a tensor in a loop{}. It copies the whole of it each time, "
                   "which takes {}.",
                   place.words, step.describe(cost)),
       0, "Collect the parts and join them once, or write them into a tensor of the final size.",
       "ops", "aten::cat"},
      step.remedy(cost, "the time of those calls",
                  is_cache ? "cache[..., position, :] = new  # Allocated once"
                           : "parts.append(part)  # And after the loop: torch.cat(parts)",
                  place.source),
      found);
}

}  // namespace opscope::findings
