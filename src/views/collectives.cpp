// What does each group's communication cost, and which rank does it wait for?
#include <fmt/format.h>

#include "model/collectives.h"
#include "model/units.h"
#include "views/views.h"

namespace opscope::views {
namespace {

Row group_row(const analysis::GroupCollectives& it) {
  const int64_t total_ns = it.total_ns.value_or(0);
  const int64_t transfer_ns = total_ns - it.wait_ns.value_or(0);
  const int64_t bytes = it.bytes.value_or(0);
  // Each rank has only its own part of the sends and receives, and times are means of ranks.
  const bool has_rate = bytes != 0 && transfer_ns != 0 && !is_point_to_point(it.kind);
  Fields purposes;
  for (const auto& [purpose, ns] : it.purposes_ns) {
    if (!purpose.empty()) purposes.emplace_back(purpose, ns);
  }
  return {
      {List(it.ranks.begin(), it.ranks.end()), known_if(!it.group.empty(), it.group), it.kind,
       it.calls, it.bytes, it.total_ns, it.wait_ns, known_if(it.wait_ns.has_value(), transfer_ns),
       known_if(has_rate, 1e9 * ratio(bytes, transfer_ns)), it.exposed_ns,
       known_if(it.exposed_ns.has_value(), total_ns - it.exposed_ns.value_or(0)), it.late_rank,
       known_if(it.late_rank.has_value(), it.late_ns), std::move(purposes)},
      describe_ranks(it.ranks)};
}

}  // namespace

void show_collectives(const Results& results, Report& report) {
  constexpr int64_t kLeastOffsetNs = 1'000'000;
  const auto& stats = results.get<analysis::CollectiveStats>();
  Table& table = report.table;
  table.columns = {{"ranks", "Ranks"},
                   {"group"},
                   {"kind", "Collective"},
                   {"calls", "Calls", Unit::kCount},
                   {"bytes", "Bytes", Unit::kBytes},
                   {"total_ns", "Time", Unit::kNs},
                   {"wait_ns", "Waiting", Unit::kNs},
                   {"transfer_ns", "Transfer", Unit::kNs, 2},
                   {"bytes_per_s", "Bytes/s", Unit::kBytes, 1},
                   {"exposed_ns", "Exposed", Unit::kNs},
                   {"overlapped_ns", "Overlapped", Unit::kNs, 3},
                   {"late_rank", "Latest", Unit::kCount},
                   {"late_ns", "", Unit::kNs},
                   {"for_ns"}};
  for (const analysis::GroupCollectives& it : stats.groups) table.rows.push_back(group_row(it));
  table.sort_by("total");
  if (table.rows.empty()) {
    report.warnings.emplace_back("No collective was recorded in these steps.");
    return;
  }
  table.notes.emplace_back("Times are a rank's, as the mean of the group.");
  if (stats.processes.size() == 1) {
    report.warnings.emplace_back(
        "This is one rank, so waiting cannot be told from transfer. Give the folder that holds "
        "them all.");
  }
  Fields offsets;
  std::pair<int64_t, uint64_t> largest;
  for (const auto& [rank, ns] : stats.clock_offsets_ns) {
    offsets.emplace_back(std::to_string(rank), ns);
    largest = std::max(largest, {std::abs(ns), rank});
  }
  report.facts = {{"clock_offsets_ns", std::move(offsets)}};
  if (largest.first >= kLeastOffsetNs) {
    table.notes.push_back(fmt::format(
        "By the ends of their collectives, the clock of rank {} is {} off the first rank's.",
        largest.second, format_ns(largest.first)));
  }
}

}  // namespace opscope::views
