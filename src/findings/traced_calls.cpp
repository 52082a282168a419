// Calls of what opscope.trace returned have run eagerly. replay/function.cpp names the ranges.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

struct TracedCalls {
  analysis::CallTimes replays;
  analysis::CallTimes fallbacks;
  uint64_t undone_count = 0;
  std::pair<int64_t, std::string> costliest_reason;
};

std::map<std::string, TracedCalls> traced_calls(const analysis::Results& results) {
  std::map<std::string, TracedCalls> found;
  for (const auto& [name, times] : results.get<analysis::SteadyState>().operators.ranked) {
    std::string_view rest = name;
    const auto take = [&rest](std::string_view prefix) {
      const bool starts = rest.starts_with(prefix);
      if (starts) rest.remove_prefix(prefix.size());
      return starts;
    };
    if (take("opscope.trace replays ")) {
      found[std::string(rest)].replays += times;
    } else if (take("opscope.trace undoes ")) {
      found[std::string(rest)].undone_count += times.calls;
    } else if (take("opscope.trace falls back from ") && rest.find(": ") != rest.npos) {
      TracedCalls& calls = found[std::string(rest.substr(0, rest.find(": ")))];
      calls.fallbacks += times;
      calls.costliest_reason = std::max(
          calls.costliest_reason, {times.total_ns, std::string(rest.substr(rest.find(": ") + 2))});
    }
  }
  return found;
}

}  // namespace

void find_traced_calls(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const auto net_ns = [&](const analysis::CallTimes& it) {
    return results.options.net_ns(it.total_ns, it.total_recorder_ns);
  };
  for (const auto& [function, calls] : traced_calls(results)) {
    if (calls.fallbacks.calls == 0) continue;
    const int64_t eager_ns = net_ns(calls.fallbacks);
    const uint64_t replayed =
        calls.replays.calls - std::min(calls.replays.calls, calls.undone_count);
    const double eager_mean_ns = analysis::ratio(eager_ns, calls.fallbacks.calls);
    const double replay_mean_ns = analysis::ratio(net_ns(calls.replays), calls.replays.calls);
    Finding finding{
        "trace_fallbacks",
        fmt::format("opscope.trace replayed {} of {}, and ran {} eagerly in {}, mostly because {}.",
                    count_of(replayed, "call"), function, calls.fallbacks.calls,
                    format_ns(eager_ns), calls.costliest_reason.second),
        results.get<analysis::SteadyState>().share(eager_ns),
        "See each reason and its time with " + view_options(results.options, "ops"),
        "ops",
        function,
        false};
    // A replay that was undone stopped early, so the mean would be too low.
    if (replayed != 0 && calls.undone_count == 0 && replay_mean_ns < eager_mean_ns) {
      const double saved_share = 1 - replay_mean_ns / eager_mean_ns;
      finding.remedy = step.remedy({0, step.mean_ns(eager_ns) * saved_share},
                                   "if those calls took as long as the replays");
    }
    found.push_back(std::move(finding));
  }
}

}  // namespace opscope::findings
