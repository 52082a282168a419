// Which rank do the others wait for, and where did its time go?
#include <fmt/format.h>

#include <set>

#include "findings/sentences.h"
#include "model/units.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::RankStats;
using findings::rank_name;

constexpr size_t kRankStepsShown = 20;

std::vector<Column> rank_columns() {
  std::vector<Column> columns = {{"rank", "Rank"},
                                 {"straggler"},
                                 {"cause"},
                                 {"steps", "Steps", Unit::kCount, 3},
                                 {"step_ns", "Step", Unit::kNs},
                                 {"comm_ns", "Comm", Unit::kNs, 2},
                                 {"wait_ns", "Waits", Unit::kNs},
                                 {"late_ns", "Late by", Unit::kNs}};
  for (size_t i = 0; i < kActivities; ++i) {
    const auto activity = static_cast<Activity>(i);
    const bool shown = activity != Activity::kGc && activity != Activity::kCompile;
    columns.push_back(activity_column(i, shown, i < 3 ? 1 : 4));
  }
  columns.insert(columns.end(),
                 {{"device_ns", "", Unit::kNs}, {"by_step"}, {"collectives"}, {"pid"}, {"file"}});
  return columns;
}

Row rank_row(const std::shared_ptr<const RankStats>& stats, size_t index) {
  const analysis::RankTimes& times = stats->ranks[index];
  const analysis::ComparedRank& rank = stats->comparison.ranks[index];
  const bool has_waits = stats->comparison.matched != 0;
  const auto step_fields = [stats, &rank, has_waits](size_t i) {
    const auto [step, wall_ns, wait_ns] = rank.steps[i];
    return Fields{{"step", step}, {"wall_ns", wall_ns}, {"wait_ns", known_if(has_waits, wait_ns)}};
  };
  List collectives;
  for (const auto& [name, sums] : rank.collectives) {
    collectives.emplace_back(Fields{{"name", name},
                                    {"calls", sums.calls},
                                    {"came_last", sums.came_last},
                                    {"total_ns", sums.total_ns},
                                    {"wait_ns", sums.wait_ns}});
  }
  std::optional<std::string> cause;
  if (const auto& straggler = stats->comparison.straggler; straggler && straggler->index == index) {
    cause = findings::straggler_cause(*stats, *straggler);
  }
  Row row{{times.rank, cause.has_value(), cause, rank.steps.size(), rank.means.step_ns,
           rank.means.comm_ns, known_if(has_waits, rank.means.wait_ns),
           std::max<int64_t>(0, rank.late_ns)}};
  row.cells.insert(row.cells.end(), rank.means.activities.begin(), rank.means.activities.end());
  row.cells.insert(row.cells.end(), {rank.means.device_ns, LazyList{rank.steps.size(), step_fields},
                                     std::move(collectives), int64_t{times.pid}, times.file});
  row.label = rank_name(times) + (cause ? " (straggler)" : "");
  return row;
}

/// The first ranks with the least and the greatest `figure`.
std::pair<size_t, size_t> extremes(const RankStats& stats, auto figure) {
  const std::vector<analysis::ComparedRank>& ranks = stats.comparison.ranks;
  return {std::ranges::min_element(ranks, {}, figure) - ranks.begin(),
          std::ranges::max_element(ranks, {}, figure) - ranks.begin()};
}

Row rank_step_row(const RankStats& stats, size_t index) {
  const auto step = [&](size_t rank) { return stats.comparison.ranks[rank].steps[index]; };
  const auto [shortest, longest] =
      extremes(stats, [&](auto& it) { return it.steps[index].wall_ns; });
  const auto [last, first] = extremes(stats, [&](auto& it) { return it.steps[index].wait_ns; });
  return {{step(0).step, step(shortest).wall_ns, step(longest).wall_ns, step(first).wait_ns,
           rank_name(stats.ranks[step(first).wait_ns != 0 ? last : longest])},
          std::to_string(step(0).step)};
}

Table rank_steps_table(const RankStats& stats) {
  Table table{"Steps",
              {{"step", "Step"},
               {"shortest_ns", "Shortest", Unit::kNs},
               {"longest_ns", "Longest", Unit::kNs},
               {"wait_ns", "Longest wait", Unit::kNs},
               {"last", "Came last"}}};
  const size_t count = stats.comparison.steps;
  const bool shows_all = count <= kRankStepsShown;
  std::set<std::pair<int64_t, size_t>> shown;  // The longest first, or else in their order.
  for (size_t i = 0; i < count; ++i) {
    int64_t wall_ns = 0;
    for (const auto& it : stats.comparison.ranks) wall_ns = std::max(wall_ns, it.steps[i].wall_ns);
    shown.emplace(shows_all ? 0 : -wall_ns, i);
    if (shown.size() > kRankStepsShown) shown.erase(--shown.end());
  }
  for (const auto& step : shown) table.rows.push_back(rank_step_row(stats, step.second));
  if (!shows_all) table.title += fmt::format(" (the {} longest of {})", kRankStepsShown, count);
  return table;
}

Table collectives_table(const RankStats& stats) {
  Table table{"Collectives",
              {{"name", "Collective"},
               {"calls", "Calls", Unit::kCount},
               {"wait_ns", "Most waited", Unit::kNs},
               {"last", "Most often last"}}};
  const std::vector<analysis::ComparedRank>& ranks = stats.comparison.ranks;
  std::map<std::string, analysis::CollectiveTimes> all;
  for (const analysis::ComparedRank& rank : ranks)
    all.insert(rank.collectives.begin(), rank.collectives.end());
  for (const auto& entry : all) {
    const auto of = [&](const auto& rank) {
      const auto found = rank.collectives.find(entry.first);
      return found != rank.collectives.end() ? found->second : analysis::CollectiveTimes();
    };
    const size_t last = extremes(stats, [&](auto& it) { return of(it).came_last; }).second;
    const size_t first = extremes(stats, [&](auto& it) { return of(it).wait_ns; }).second;
    table.rows.push_back({{entry.first, entry.second.calls, of(ranks[first]).wait_ns,
                           fmt::format("{} ({})", rank_name(stats.ranks[last]),
                                       count_of(of(ranks[last]).came_last, "time"))}});
  }
  table.sort_by("wait");
  return table;
}

void warn_of_unmatched(const RankStats& stats, Report& report) {
  const auto twin = std::ranges::adjacent_find(
      stats.ranks, [](auto& a, auto& b) { return a.rank && a.rank == b.rank; });
  if (twin != stats.ranks.end()) {
    report.warnings.push_back(fmt::format("{} and {} are both {}. Give one file of each rank.",
                                          twin->file, std::next(twin)->file, rank_name(*twin)));
  }
  if (stats.ranks.size() == 1) {
    report.warnings.emplace_back(
        "This is one rank, with no other to compare it to. Give the folder that holds them all.");
  } else if (stats.comparison.matched == 0) {
    report.warnings.emplace_back(
        "No collective could be lined up, so the ranks are compared by their steps' lengths.");
  } else if (stats.comparison.unmatched != 0) {
    report.warnings.push_back(fmt::format("The waits leave out {}, which not every rank has.",
                                          count_of(stats.comparison.unmatched, "collective call")));
  }
}

}  // namespace

void show_ranks(const Results& results, Report& report) {
  const auto stats = results.share<RankStats>();
  const analysis::RankComparison& comparison = stats->comparison;
  report.table.columns = rank_columns();
  if (comparison.steps == 0) {
    report.warnings.emplace_back(
        stats->ranks.empty()
            ? "These steps hold no ranks: no process was part of a group."
            : "These files have no step in common, so they cannot be lined up. Give the ranks of "
              "one job, profiled over the same steps.");
    return;
  }
  for (size_t i = 0; i < stats->ranks.size(); ++i) report.table.rows.push_back(rank_row(stats, i));
  report.table.title = "Ranks (means a step)";
  warn_of_unmatched(*stats, report);
  if (stats->ranks.size() == 1) return;
  report.table.notes.push_back(comparison.straggler
                                   ? findings::describe_straggler(*stats, *comparison.straggler)
                                   : "No rank is late by a tenth of a step or more.");
  report.excerpts.push_back(rank_steps_table(*stats));
  if (comparison.matched != 0) report.excerpts.push_back(collectives_table(*stats));
}

}  // namespace opscope::views
