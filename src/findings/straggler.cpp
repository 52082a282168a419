// Every rank waits for one.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/units.h"

namespace opscope::findings {

std::string rank_name(const analysis::RankTimes& rank) {
  return rank.rank ? fmt::format("rank {}", *rank.rank) : fmt::format("process {}", rank.pid);
}

std::string straggler_cause(const analysis::RankStats& stats,
                            const analysis::Straggler& straggler) {
  std::vector<std::string> places;
  const auto consider = [&](std::string_view place, int64_t ns) {
    if (ns < stats.comparison.ranks[straggler.index].late_ns / 4) return;
    places.push_back(fmt::format("{} more in {}", format_ns(ns), place));
  };
  for (size_t i = 0; i < kActivities; ++i) {
    const auto activity = static_cast<Activity>(i);
    consider(activity == Activity::kOther ? "the loop's other code" : activity_word(activity),
             straggler.activities[i]);
  }
  const auto& [module, activity] = straggler.module;
  consider(fmt::format("module {} ({})", module, activity_word(activity)), straggler.module_ns);
  consider(straggler.call, straggler.call_ns);
  consider(straggler.function, straggler.function_ns);
  consider("its device's kernels", straggler.device_ns);
  if (places.empty()) return "No one place stands out against the other ranks.";
  return fmt::format("Against the other ranks' median, a step spends {}.", fmt::join(places, "; "));
}

std::string describe_straggler(const analysis::RankStats& stats,
                               const analysis::Straggler& straggler) {
  const analysis::ComparedRank& late = stats.comparison.ranks[straggler.index];
  return fmt::format("The straggler is {}: it is {} late, {} of a step. {}",
                     rank_name(stats.ranks[straggler.index]), format_ns(late.late_ns),
                     format_share(late.late_share()), straggler_cause(stats, straggler));
}

void find_straggler(const analysis::Results& results, Findings& found) {
  const auto& stats = results.get<analysis::EarlyRankStats>();
  const std::optional<analysis::Straggler>& straggler = stats.comparison.straggler;
  if (!straggler) return;
  found.push_back({"straggler", describe_straggler(stats, *straggler),
                   stats.comparison.ranks[straggler->index].late_share(),
                   "Every rank waits for it. Compare it with the others: " +
                       view_options(results.options, "ranks"),
                   "ranks"});
  found.back().remedy = {stats.comparison.ranks[straggler->index].late_ns,
                         "the time by which it is late"};
}

}  // namespace opscope::findings
