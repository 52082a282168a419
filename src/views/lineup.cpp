#include "views/lineup.h"

#include <fmt/format.h>

#include <numeric>

#include "views/units.h"

namespace opscope::views {
namespace {

// Of a step. Less than this is within the noise of a healthy job.
constexpr double kStragglingShare = 0.1;

using Intervals = std::vector<std::pair<int64_t, int64_t>>;  // Starts and durations.

int64_t union_ns(Intervals& intervals) {
  std::sort(intervals.begin(), intervals.end());
  BusyTime busy;
  for (const auto& [start_ns, duration_ns] : intervals) busy.add(start_ns, start_ns + duration_ns);
  return busy.total_ns;
}

/// How far one rank's figure lies above the median of the others'.
template <class Figure>
int64_t excess(size_t rank, size_t ranks, Figure figure) {
  std::vector<int64_t> others;
  for (size_t other = 0; other < ranks; ++other) {
    if (other != rank) others.push_back(figure(other));
  }
  if (others.empty()) return 0;
  std::sort(others.begin(), others.end());
  return figure(rank) - std::midpoint(others[(others.size() - 1) / 2], others[others.size() / 2]);
}

std::vector<uint64_t> common_steps(std::span<const RankTimes> all) {
  std::vector<uint64_t> steps;
  for (const auto& entry : all.front().steps) {
    const auto has = [&entry](const RankTimes& it) { return it.steps.contains(entry.first); };
    if (std::all_of(all.begin(), all.end(), has)) steps.push_back(entry.first);
  }
  return steps;
}

/// Returns each rank's waits.
std::vector<Intervals> meet(std::span<const RankTimes> all, uint64_t step, Lineup& lineup) {
  std::map<std::string_view, std::vector<const Intervals*>> by_name;
  for (const RankTimes& times : all) {
    for (const auto& [name, calls] : times.steps.at(step).collectives) {
      by_name[name].push_back(&calls);
    }
  }
  std::vector<Intervals> waits(all.size());
  for (const auto& [name, lists] : by_name) {
    const auto [fewest, most] = std::minmax_element(
        lists.begin(), lists.end(), [](auto* a, auto* b) { return a->size() < b->size(); });
    const size_t count = (*most)->size();
    if (lists.size() != all.size() || (*fewest)->size() != count) {
      lineup.unmatched += count;
      continue;
    }
    lineup.matched += count;
    for (size_t call = 0; call < count; ++call) {
      const Intervals* last = *std::min_element(
          lists.begin(), lists.end(),
          [call](auto* a, auto* b) { return (*a)[call].second < (*b)[call].second; });
      for (size_t rank = 0; rank < all.size(); ++rank) {
        const auto [start_ns, duration_ns] = (*lists[rank])[call];
        const int64_t wait_ns = duration_ns - (*last)[call].second;
        waits[rank].emplace_back(start_ns, wait_ns);
        Meetings& meetings = lineup.ranks[rank].meetings[std::string(name)];
        ++meetings.calls;
        meetings.came_last += lists[rank] == last ? 1 : 0;
        meetings.total_ns += duration_ns;
        meetings.wait_ns += wait_ns;
      }
    }
  }
  return waits;
}

void take_means(const RankTimes& times, std::span<const uint64_t> steps, LinedUpRank& rank) {
  for (const uint64_t number : steps) {
    const RankStep& step = times.steps.at(number);
    Intervals calls;
    for (const auto& entry : step.collectives) {
      calls.insert(calls.end(), entry.second.begin(), entry.second.end());
    }
    rank.step_ns += step.wall_ns;
    rank.comm_ns += union_ns(calls);
    rank.mean_wait_ns += rank.wait_ns.at(number);
    rank.device_ns += step.device_ns;
    for (size_t i = 0; i < kActivities; ++i) rank.activities.at(i) += step.activities.at(i);
  }
  const auto count = std::max<int64_t>(1, std::ssize(steps));
  for (int64_t* sum : {&rank.step_ns, &rank.comm_ns, &rank.mean_wait_ns, &rank.device_ns}) {
    *sum /= count;
  }
  for (int64_t& sum : rank.activities) sum /= count;
}

/// The key under which a rank's time a step most exceeds the others', and by how much.
template <class Key>
std::pair<Key, int64_t> largest_excess(std::span<const RankTimes> all, size_t rank,
                                       std::map<Key, int64_t> RankTimes::*sums) {
  std::pair<Key, int64_t> largest;
  for (const auto& entry : all[rank].*sums) {
    const int64_t ns = excess(rank, all.size(), [&](size_t other) {
      const RankTimes& times = all[other];
      const auto found = (times.*sums).find(entry.first);
      const int64_t steps = std::ssize(times.steps) - (times.skips_first ? 1 : 0);
      return found == (times.*sums).end() ? 0 : found->second / std::max<int64_t>(1, steps);
    });
    if (ns > largest.second) largest = {entry.first, ns};
  }
  return largest;
}

// The others' waits hide an excess in the activity that they wait in, but not one in a module.
std::string find_cause(std::span<const RankTimes> all, std::span<const LinedUpRank> ranks,
                       size_t rank) {
  std::vector<std::string> places;
  const auto consider = [&](const std::string& place, int64_t ns) {
    if (ns < ranks[rank].late_ns / 4) return;
    places.push_back(fmt::format("{} more in {}", format_ns(ns), place));
  };
  for (size_t i = 0; i < kActivities; ++i) {
    const auto activity = static_cast<Activity>(i);
    consider(activity == Activity::kOther ? "the loop's other code"
                                          : std::string(activity_word(activity)),
             excess(rank, all.size(), [&](size_t it) { return ranks[it].activities.at(i); }));
  }
  const auto [module, module_ns] = largest_excess(all, rank, &RankTimes::module_ns);
  consider(fmt::format("module {} ({})", module.first, activity_word(module.second)), module_ns);
  const auto [call, call_ns] = largest_excess(all, rank, &RankTimes::call_ns);
  consider(call, call_ns);
  consider("its device's kernels",
           excess(rank, all.size(), [&](size_t it) { return ranks[it].device_ns; }));
  if (places.empty()) return "No one place stands out against the other ranks.";
  return fmt::format("Against the other ranks' median, a step spends {}.", fmt::join(places, "; "));
}

}  // namespace

Lineup::Lineup(std::span<const RankTimes> all) : steps(common_steps(all)), ranks(all.size()) {
  for (const uint64_t step : steps) {
    std::vector<Intervals> waits = meet(all, step, *this);
    for (size_t i = 0; i < all.size(); ++i) ranks[i].wait_ns[step] = union_ns(waits[i]);
  }
  const bool skips_first = all.front().skips_first && steps.size() > 1 && steps.front() == 0;
  for (size_t i = 0; i < all.size(); ++i) {
    take_means(all[i], std::span(steps).subspan(skips_first ? 1 : 0), ranks[i]);
  }
  size_t latest = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    ranks[i].late_ns = excess(i, all.size(), [this](size_t it) {
      return matched != 0 ? -ranks[it].mean_wait_ns : ranks[it].step_ns;
    });
    if (ranks[i].late_ns > ranks[latest].late_ns) latest = i;
  }
  if (ratio(ranks[latest].late_ns, ranks[latest].step_ns) < kStragglingShare) return;
  straggler = latest;
  cause = find_cause(all, ranks, latest);
}

}  // namespace opscope::views
