// The operator with the most time: on the GPU if there is one, and otherwise of its own.
#include <fmt/format.h>

#include "findings/finding.h"
#include "model/units.h"

namespace opscope::findings {

void find_top_operator(const analysis::Results& results, Findings& found) {
  using analysis::CallTimes;
  const auto& steady = results.get<analysis::SteadyState>();
  const analysis::OperatorStats& stats = steady.operators;
  const Level level = results.overview().level;
  if (stats.ranked.empty() || level < Level::kOps) return;
  const bool on_device = stats.all.device_ns != 0;
  const auto time_of = [&](const CallTimes& it) {
    return on_device ? it.device_ns : it.net_self_ns(results.options);
  };
  const auto& [name, times] =
      *std::ranges::max_element(stats.ranked, {}, [&](auto& it) { return time_of(it.second); });
  const int64_t ns = time_of(times);
  if (ns == 0 || (find_kind(found, "data") && name.starts_with("enumerate(DataLoader)"))) return;
  const double share = on_device ? steady.share(ns) : steady.self_share(ns, results.options);
  found.push_back(
      {"operator",
       fmt::format("{} has the most {} time: {} in {}, {} of the total.", name,
                   on_device ? "GPU" : "self", format_ns(ns), count_of(times.calls, "call"),
                   format_share(share)),
       share,
       level == Level::kShapes
           ? "See its arguments and lines with " + view_options(results.options, "calls")
           : "Compare its mean with its max to tell steady cost from rare stalls: " +
                 view_options(results.options, "ops"),
       "ops", name, false});
}

}  // namespace opscope::findings
