#include "analysis/rank_comparison.h"

#include <numeric>
#include <tuple>

namespace opscope::analysis {
namespace {

// Of a step. Less than this is within the noise of a healthy job.
constexpr double kStragglingShare = 0.1;

using Intervals = std::vector<std::pair<int64_t, int64_t>>;  // Starts and durations.

int64_t union_ns(Intervals& intervals) {
  std::ranges::sort(intervals);
  BusyTime busy;
  for (const auto& [start_ns, duration_ns] : intervals) busy.add(start_ns, start_ns + duration_ns);
  return busy.total_ns;
}

/// Goes through one rank's steps in ascending order.
struct RankCursor {
  const RankTimes* times;
  size_t next_step = 0;
  size_t next_collective = 0;
  // Of the step that it is at.
  RankStep step = {};
  std::map<std::pair<std::string_view, std::string>, Intervals> collectives =
      {};  // By group and name.
  Intervals waits = {};
  std::map<std::string_view, Intervals> group_waits = {};

  /// False if the rank lacks that step.
  bool seek(uint64_t number) {
    bool is_found = false;
    for (; next_step < times->steps.size(); ++next_step) {
      const RankStep next = times->steps[next_step];
      if (next.number > number) break;
      step = next;
      is_found = next.number == number;
    }
    collectives.clear();
    waits.clear();
    group_waits.clear();
    for (; next_collective < times->collectives.size(); ++next_collective) {
      const CollectiveCall call = times->collectives[next_collective];
      if (call.step > number) break;
      if (call.step == number)
        collectives[{times->groups.at(call.group), call.name}].emplace_back(call.start_ns,
                                                                            call.duration_ns);
    }
    return is_found;
  }

  /// Adds to the sums that `rank.means` holds until every step has been seen.
  void add_step_to(ComparedRank& rank) {
    Intervals calls;
    for (const auto& [name, named] : collectives) {
      calls.insert(calls.end(), named.begin(), named.end());
    }
    const int64_t wait_ns = union_ns(waits);
    rank.steps.push_back({step.number, step.wall_ns, wait_ns});
    rank.means.step_ns += step.wall_ns;
    rank.means.comm_ns += union_ns(calls);
    rank.means.wait_ns += wait_ns;
    for (auto& [group, own] : group_waits) rank.means.group_waits_ns[group] += union_ns(own);
    rank.means.activities += step.activities;
    const auto work = std::ranges::lower_bound(times->device_ns, std::pair(step.number, INT64_MIN));
    if (work != times->device_ns.end() && work->first == step.number) {
      rank.means.device_ns += work->second;
    }
  }
};

void match_collectives(std::span<RankCursor> cursors, RankComparison& comparison) {
  using RankCalls = std::pair<size_t, const Intervals*>;
  std::map<std::pair<std::string_view, std::string_view>, std::vector<RankCalls>> by_name;
  for (size_t rank = 0; rank < cursors.size(); ++rank) {
    for (const auto& [key, calls] : cursors[rank].collectives)
      by_name[key].emplace_back(rank, &calls);
  }
  for (const auto& [key, lists] : by_name) {
    const auto [group, name] = key;
    const auto [fewest, most] =
        std::ranges::minmax(lists, {}, [](auto& it) { return it.second->size(); });
    const size_t count = most.second->size();
    // A group that is not known is taken for that of all ranks.
    if (fewest.second->size() != count || lists.size() < (group.empty() ? cursors.size() : 1)) {
      comparison.unmatched += count;
      continue;
    }
    comparison.matched += count;
    for (size_t call = 0; call < count; ++call) {
      const RankCalls last =
          std::ranges::min(lists, {}, [call](auto& it) { return (*it.second)[call].second; });
      for (const auto& [rank, calls] : lists) {
        const auto [start_ns, duration_ns] = (*calls)[call];
        const int64_t wait_ns = duration_ns - (*last.second)[call].second;
        cursors[rank].waits.emplace_back(start_ns, wait_ns);
        cursors[rank].group_waits[group].emplace_back(start_ns, wait_ns);
        CollectiveTimes& times = comparison.ranks[rank].collectives[std::string(name)];
        ++times.calls;
        times.came_last += rank == last.first ? 1 : 0;
        times.total_ns += duration_ns;
        times.wait_ns += wait_ns;
      }
    }
  }
}

void match_steps(std::span<const RankTimes> all, RankComparison& comparison) {
  std::vector<RankCursor> cursors;
  for (const RankTimes& times : all) cursors.push_back({&times});
  bool has_only_start_up = false;
  int64_t summed_steps = 0;
  for (size_t i = 0; i < all.front().steps.size(); ++i) {
    const uint64_t step = all.front().steps[i].number;
    if (!std::ranges::all_of(cursors, [step](RankCursor& it) { return it.seek(step); })) continue;
    match_collectives(cursors, comparison);
    for (size_t rank = 0; rank < all.size(); ++rank) {
      if (has_only_start_up) comparison.ranks[rank].means = {};
      cursors[rank].add_step_to(comparison.ranks[rank]);
    }
    summed_steps += has_only_start_up ? 0 : 1;
    has_only_start_up = ++comparison.steps == 1 && step == 0 && all.front().skips_first;
  }
  if (summed_steps == 0) return;
  for (ComparedRank& rank : comparison.ranks) {
    RankMeans& means = rank.means;
    for (int64_t* sum : {&means.step_ns, &means.comm_ns, &means.wait_ns, &means.device_ns}) {
      *sum /= summed_steps;
    }
    for (int64_t& sum : means.activities) sum /= summed_steps;
    for (auto& entry : means.group_waits_ns) entry.second /= summed_steps;
  }
}

/// A rank and those that it is compared with, as indices.
struct RankAndPeers {
  size_t index;
  std::vector<size_t> peers;
};

/// Other groups may hold other work, such as another stage of a pipeline.
RankAndPeers with_peers(std::span<const ComparedRank> ranks, size_t index) {
  RankAndPeers found{index, {}};
  const std::string_view group = ranks[index].late_group;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (i != index && (group.empty() || ranks[i].means.group_waits_ns.contains(group))) {
      found.peers.push_back(i);
    }
  }
  return found;
}

/// How far one rank's figure lies above the median of its peers'.
template <class Rank>
int64_t excess(std::span<const Rank> ranks, const RankAndPeers& rank, auto figure) {
  std::vector<int64_t> others(rank.peers.size());
  std::ranges::transform(rank.peers, others.begin(), [&](size_t i) { return figure(ranks[i]); });
  if (others.empty()) return 0;
  std::ranges::sort(others);
  return figure(ranks[rank.index]) -
         std::midpoint(others[(others.size() - 1) / 2], others[others.size() / 2]);
}

/// The key under which a rank's time a step most exceeds the others', and by how much.
template <class Key>
std::pair<Key, int64_t> largest_excess(std::span<const RankTimes> all, const RankAndPeers& rank,
                                       std::map<Key, int64_t> RankTimes::*sums) {
  std::pair<Key, int64_t> largest;
  for (const auto& entry : all[rank.index].*sums) {
    const int64_t ns = excess(all, rank, [&](const RankTimes& times) {
      const auto found = (times.*sums).find(entry.first);
      const int64_t steps = std::ssize(times.steps) - (times.skips_first ? 1 : 0);
      return found == (times.*sums).end() ? 0 : found->second / std::max<int64_t>(1, steps);
    });
    if (ns > largest.second) largest = {entry.first, ns};
  }
  return largest;
}

/// A rank that has waited in another group is late through no fault of its own, so all its waits
/// count.
void measure_lateness(std::span<ComparedRank> ranks) {
  std::map<std::string_view, std::vector<int64_t>> waits_ns;  // By group, ascending.
  for (const ComparedRank& rank : ranks) {
    for (const auto& [group, ns] : rank.means.group_waits_ns) waits_ns[group].push_back(ns);
  }
  for (auto& entry : waits_ns) std::ranges::sort(entry.second);
  for (ComparedRank& rank : ranks) {
    for (const auto& [group, ns] : rank.means.group_waits_ns) {
      const std::vector<int64_t>& all = waits_ns[group];
      if (all.size() < 2) continue;
      const auto own = static_cast<size_t>(std::ranges::lower_bound(all, ns) - all.begin());
      const auto other = [&](size_t index) { return all[index + (index >= own ? 1 : 0)]; };
      const int64_t median_ns =
          std::midpoint(other((all.size() - 2) / 2), other((all.size() - 1) / 2));
      if (median_ns - rank.means.wait_ns <= rank.late_ns) continue;
      rank.late_ns = median_ns - rank.means.wait_ns;
      rank.late_group = group;
    }
  }
}

// The others' waits hide an excess in the activity that they wait in, but not one in a module.
Straggler measure_straggler(std::span<const RankTimes> all, std::span<const ComparedRank> ranks,
                            size_t index) {
  Straggler found{index};
  const RankAndPeers rank = with_peers(ranks, index);
  for (size_t i = 0; i < kActivities; ++i) {
    found.activities[i] = excess(ranks, rank, [i](auto& it) { return it.means.activities[i]; });
  }
  std::tie(found.module, found.module_ns) = largest_excess(all, rank, &RankTimes::module_ns);
  std::tie(found.call, found.call_ns) = largest_excess(all, rank, &RankTimes::call_ns);
  std::tie(found.function, found.function_ns) = largest_excess(all, rank, &RankTimes::function_ns);
  found.device_ns = excess(ranks, rank, [](auto& it) { return it.means.device_ns; });
  return found;
}

}  // namespace

RankComparison compare_ranks(std::span<const RankTimes> all) {
  RankComparison comparison;
  comparison.ranks.resize(all.size());
  match_steps(all, comparison);
  const std::span<const ComparedRank> ranks = comparison.ranks;
  for (size_t i = 0; i < all.size() && comparison.matched == 0; ++i) {
    comparison.ranks[i].late_ns = excess(ranks, with_peers(ranks, i),
                                         [](const ComparedRank& it) { return it.means.step_ns; });
  }
  measure_lateness(comparison.ranks);
  const auto latest = std::ranges::max_element(ranks, {}, &ComparedRank::late_ns);
  if (latest->late_share() >= kStragglingShare) {
    comparison.straggler = measure_straggler(all, ranks, latest - ranks.begin());
  }
  return comparison;
}

}  // namespace opscope::analysis
