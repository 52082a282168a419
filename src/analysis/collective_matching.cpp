// The part of CollectiveStats that lines up the ranks' calls, in time that is linear in them.
#include "analysis/collectives.h"
#include "analysis/statistics.h"
#include "model/collectives.h"

namespace opscope::analysis {
namespace {

struct RankSeries {
  uint64_t rank;
  const CollectiveType* type;
  const CollectiveCalls* sums;

  /// What the same call has on every rank. A send has that of its receive.
  [[nodiscard]] std::array<uint64_t, 4> key_of(const TimedCollective& call) const {
    if (!is_point_to_point(type->kind)) return {0, 0, call.step, call.number};
    const uint64_t peer = type->peer.value_or(UINT64_MAX);
    return {type->kind == "send" ? rank : peer, type->kind == "send" ? peer : rank, call.step,
            call.number};
  }
};

struct MatchedCall {
  int64_t shortest_ns = INT64_MAX;
  uint64_t timed_ranks = 0;
  int64_t first_rank_end_ns = 0;
  bool is_counted = false;
};

using MatchedCalls = std::map<std::array<uint64_t, 4>, MatchedCall>;

MatchedCalls match_calls(const std::vector<RankSeries>& all, uint64_t first_rank) {
  MatchedCalls matched;
  for (const RankSeries& series : all) {
    for (size_t i = 0; i < series.sums->calls.size(); ++i) {
      const TimedCollective call = series.sums->calls[i];
      MatchedCall& match = matched[series.key_of(call)];
      if (call.duration_ns < 0) continue;
      match.shortest_ns = std::min(match.shortest_ns, call.duration_ns);
      ++match.timed_ranks;
      if (series.rank == first_rank) match.first_rank_end_ns = call.end_ns;
    }
  }
  return matched;
}

void find_late_rank(const std::map<uint64_t, int64_t>& waits_ns, GroupCollectives& row) {
  if (waits_ns.size() < 2 || is_point_to_point(row.kind)) return;
  const auto last = std::ranges::min_element(waits_ns, {}, [](auto& it) { return it.second; });
  std::vector<int64_t> others;
  for (const auto& [rank, ns] : waits_ns) {
    if (rank != last->first) others.push_back(ns);
  }
  row.late_rank = last->first;
  row.late_ns = median(std::move(others)) - last->second;
}

GroupCollectives sum_up(const std::vector<RankSeries>& all, const std::string& kind,
                        MatchedCalls& matched) {
  GroupCollectives row{all.front().type->group, parse_ranks(all.front().type->ranks), kind};
  std::map<uint64_t, int64_t> waits_ns;  // By rank.
  int64_t total_ns = 0;
  int64_t exposed_ns = 0;
  bool knows_exposure = true;
  bool knows_waits = false;
  for (const RankSeries& series : all) {
    if (series.type->kind != kind) continue;
    int64_t& wait_ns = waits_ns[series.rank];
    exposed_ns += series.sums->exposed_ns;
    knows_exposure &= series.sums->knows_exposure;
    add_by_key(row.purposes_ns, series.sums->purposes_ns);
    for (size_t i = 0; i < series.sums->calls.size(); ++i) {
      const TimedCollective call = series.sums->calls[i];
      MatchedCall& match = matched[series.key_of(call)];
      if (is_point_to_point(kind) || !std::exchange(match.is_counted, true)) {
        ++row.calls;
        row.bytes =
            row.bytes && call.bytes >= 0 ? std::optional(*row.bytes + call.bytes) : std::nullopt;
      }
      if (call.duration_ns < 0) continue;
      total_ns += call.duration_ns;
      wait_ns += call.duration_ns - match.shortest_ns;
      knows_waits |= match.timed_ranks > 1;
    }
  }
  const auto ranks = std::ssize(waits_ns);
  for (auto& entry : row.purposes_ns) entry.second /= ranks;
  int64_t all_waits_ns = 0;
  for (const auto& [rank, ns] : waits_ns) {
    all_waits_ns += ns;
    if (all.front().type->ranks.empty()) row.ranks.push_back(rank);
  }
  std::ranges::sort(row.ranks);
  if (total_ns == 0) return row;
  row.total_ns = total_ns / ranks;
  if (knows_exposure) row.exposed_ns = exposed_ns / ranks;
  if (!knows_waits) return row;
  row.wait_ns = all_waits_ns / ranks;
  find_late_rank(waits_ns, row);
  return row;
}

/// Only of the kinds that no rank can leave before all have come.
void add_clock_offsets(const std::vector<RankSeries>& all, MatchedCalls& matched,
                       std::map<uint64_t, std::vector<int64_t>>& offsets_ns) {
  const std::string& kind = all.front().type->kind;
  if (!kind.starts_with("all_") && kind != "barrier" && kind != "reduce_scatter") return;
  for (const RankSeries& series : all) {
    for (size_t i = 0; i < series.sums->calls.size(); ++i) {
      const TimedCollective call = series.sums->calls[i];
      const int64_t first_ns = matched[series.key_of(call)].first_rank_end_ns;
      if (call.duration_ns >= 0 && first_ns != 0)
        offsets_ns[series.rank].push_back(call.end_ns - first_ns);
    }
  }
}

/// Ranks of one host share a clock, so what sets them apart is only noise.
HostOffsets offsets_by_host(const CollectiveStats& stats, uint64_t first_rank) {
  std::map<std::string, std::vector<int64_t>> offsets_ns;
  std::string first_host;
  for (const RankCollectives& process : stats.processes) {
    const auto offset = stats.clock_offsets_ns.find(process.window.rank.value_or(UINT64_MAX));
    if (offset == stats.clock_offsets_ns.end() || process.host.empty()) continue;
    offsets_ns[process.host].push_back(offset->second);
    if (offset->first == first_rank) first_host = process.host;
  }
  HostOffsets hosts;
  for (auto& [host, all] : offsets_ns) {
    if (host != first_host) hosts.ahead_ns[host] = median(std::move(all));
  }
  return hosts;
}

}  // namespace

void CollectiveStats::finalize(const ReportOptions& /*options*/) {
  std::map<std::array<std::string_view, 3>, std::vector<RankSeries>> by_group;
  uint64_t first_rank = UINT64_MAX;
  for (const RankCollectives& process : processes) {
    const uint64_t rank = process.window.rank.value_or(&process - processes.data());
    first_rank = std::min(first_rank, rank);
    for (const auto& [type, sums] : process.by_type) {
      by_group[{type.group, type.ranks,
                is_point_to_point(type.kind) ? "send" : std::string_view(type.kind)}]
          .push_back({rank, &type, &sums});
    }
  }
  std::map<uint64_t, std::vector<int64_t>> offsets_ns;
  for (const auto& [key, all] : by_group) {
    MatchedCalls matched = match_calls(all, first_rank);
    std::set<std::string> kinds;
    for (const RankSeries& series : all) kinds.insert(series.type->kind);
    for (const std::string& kind : kinds) groups.push_back(sum_up(all, kind, matched));
    add_clock_offsets(all, matched, offsets_ns);
  }
  for (auto& [rank, all] : offsets_ns) clock_offsets_ns[rank] = median(std::move(all));
  host_offsets = offsets_by_host(*this, first_rank);
}

}  // namespace opscope::analysis
