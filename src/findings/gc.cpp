// Python's garbage collection takes a large part of the steps, though none stands out.
#include <fmt/format.h>

#include "findings/sentences.h"
#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_gc(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.05;
  constexpr int64_t kLeastNs = 10'000'000;
  const auto& steps = results.get<analysis::StepStats>();
  const double share = steps.share(Activity::kGc);
  if (share < kLeastShare || steps.steady[Activity::kGc] < kLeastNs) return;
  if (find_kind(found, "gc") != nullptr) return;
  found.push_back({"gc",
                   fmt::format("Python's garbage collection (gc) took {} of the steps' time.",
                               format_share(share)),
                   share, std::string(kGcAdvice), "steps"});
  const SteadyStep step(results);
  found.back().remedy = step.remedy({0, share * step.ns}, "the time of the collections", kGcFix);
}

}  // namespace opscope::findings
