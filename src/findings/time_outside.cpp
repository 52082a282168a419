// Much of the time is in no module, and no other finding says why.
#include <fmt/format.h>

#include "findings/finding.h"
#include "model/units.h"

namespace opscope::findings {

void find_time_outside(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.25;
  const auto& stats = results.get<analysis::ModuleStats>();
  if (stats.modules.empty()) return;
  const double share = analysis::ratio(stats.outside.total_ns(), stats.total().total_ns());
  double explained = 0;
  for (const std::string_view kind : {"data", "gc", "compile", "straggler"}) {
    if (const Finding* finding = find_kind(found, kind)) explained += finding->share;
  }
  if (share - explained < kLeastShare) return;
  found.push_back({"outside",
                   fmt::format("{} of the time is outside any module: start-up, input, the "
                               "optimizer and the loop's own code.",
                               format_share(share)),
                   share,
                   "Leave start-up out with --steps 1: and name the rest with opscope.scope.",
                   "steps", "", false});
}

}  // namespace opscope::findings
