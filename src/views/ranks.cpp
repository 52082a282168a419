#include "views/ranks.h"

#include <fmt/format.h>

#include <functional>

#include "views/lineup.h"
#include "views/overview.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

constexpr size_t kLinedUpStepsShown = 20;

std::string rank_label(const RankTimes& times) {
  return times.rank ? fmt::format("rank {}", *times.rank) : fmt::format("process {}", times.pid);
}

std::vector<Column> rank_columns() {
  std::vector<Column> columns = {{"rank", "Rank"},
                                 {"straggler"},
                                 {"cause"},
                                 {"steps", "Steps", Unit::kCount, 3},
                                 {"step_ns", "Step", Unit::kNs},
                                 {"comm_ns", "Comm", Unit::kNs, 2},
                                 {"wait_ns", "Waits", Unit::kNs},
                                 {"late_ns", "Late by", Unit::kNs}};
  constexpr std::array<const char*, kActivities> kTitles = {
      "Data", "Forward", "Backward", "Optimizer", "", "", "Other"};
  for (size_t i = 0; i < kActivities; ++i) {
    columns.push_back({fmt::format("{}_ns", activity_word(static_cast<Activity>(i))), kTitles.at(i),
                       Unit::kNs, i < 3 ? 1 : 4});
  }
  columns.insert(columns.end(),
                 {{"device_ns", "", Unit::kNs}, {"by_step"}, {"collectives"}, {"pid"}, {"file"}});
  return columns;
}

Row rank_row(const RankTimes& times, const Lineup& lineup, size_t index) {
  const LinedUpRank& rank = lineup.ranks[index];
  const bool straggles = lineup.straggler == index;
  const auto if_met = [&](int64_t ns) { return known_if(lineup.matched != 0, ns); };
  List steps;
  for (const auto& [step, wait_ns] : rank.wait_ns) {
    steps.emplace_back(Fields{
        {"step", step}, {"wall_ns", times.steps.at(step).wall_ns}, {"wait_ns", if_met(wait_ns)}});
  }
  List collectives;
  for (const auto& [name, meetings] : rank.meetings) {
    collectives.emplace_back(Fields{{"name", name},
                                    {"calls", meetings.calls},
                                    {"came_last", meetings.came_last},
                                    {"total_ns", meetings.total_ns},
                                    {"wait_ns", meetings.wait_ns}});
  }
  Row row{{cell_of(times.rank), straggles, known_if(straggles, lineup.cause), lineup.steps.size(),
           rank.step_ns, rank.comm_ns, if_met(rank.mean_wait_ns),
           std::max<int64_t>(0, rank.late_ns)}};
  row.cells.insert(row.cells.end(), rank.activities.begin(), rank.activities.end());
  row.cells.insert(row.cells.end(), {rank.device_ns, std::move(steps), std::move(collectives),
                                     int64_t{times.pid}, times.file});
  row.label = rank_label(times) + (straggles ? " (straggler)" : "");
  return row;
}

/// The positions of the least and the greatest.
template <class Figure>
std::pair<size_t, size_t> extremes(size_t count, Figure figure) {
  std::pair<size_t, size_t> found;
  for (size_t i = 1; i < count; ++i) {
    if (figure(i) < figure(found.first)) found.first = i;
    if (figure(i) > figure(found.second)) found.second = i;
  }
  return found;
}

Table lined_up_steps(std::span<const RankTimes> all, const Lineup& lineup) {
  Table table{"Steps",
              {{"step", "Step"},
               {"shortest_ns", "Shortest", Unit::kNs},
               {"longest_ns", "Longest", Unit::kNs},
               {"wait_ns", "Longest wait", Unit::kNs},
               {"last", "Came last"}}};
  for (const uint64_t step : lineup.steps) {
    const auto wall_ns = [&](size_t rank) { return all[rank].steps.at(step).wall_ns; };
    const auto wait_ns = [&](size_t rank) { return lineup.ranks[rank].wait_ns.at(step); };
    const auto [shortest, longest] = extremes(all.size(), wall_ns);
    const auto [last, first] = extremes(all.size(), wait_ns);
    table.rows.push_back({{step, wall_ns(shortest), wall_ns(longest), wait_ns(first),
                           rank_label(all[wait_ns(first) != 0 ? last : longest])},
                          std::to_string(step)});
  }
  if (table.rows.size() > kLinedUpStepsShown) {
    table.title += fmt::format(" (the {} longest of {})", kLinedUpStepsShown, table.rows.size());
    table.sort_by("longest");
    table.rows.resize(kLinedUpStepsShown);
  }
  return table;
}

Table lined_up_collectives(std::span<const RankTimes> all, const Lineup& lineup) {
  Table table{"Collectives",
              {{"name", "Collective"},
               {"calls", "Calls", Unit::kCount},
               {"wait_ns", "Most waited", Unit::kNs},
               {"last", "Most often last"}}};
  for (const auto& entry : lineup.ranks.front().meetings) {
    const auto of = [&](size_t rank) { return lineup.ranks[rank].meetings.at(entry.first); };
    const size_t last = extremes(all.size(), [&](size_t it) { return of(it).came_last; }).second;
    const size_t first = extremes(all.size(), [&](size_t it) { return of(it).wait_ns; }).second;
    table.rows.push_back(
        {{entry.first, entry.second.calls, of(first).wait_ns,
          fmt::format("{} ({})", rank_label(all[last]), count_of(of(last).came_last, "time"))}});
  }
  table.sort_by("wait");
  return table;
}

void warn_of_lineup(std::span<const RankTimes> all, const Lineup& lineup, Report& report) {
  const auto twin = std::adjacent_find(all.begin(), all.end(),
                                       [](auto& a, auto& b) { return a.rank && a.rank == b.rank; });
  if (twin != all.end()) {
    report.warnings.push_back(fmt::format("{} and {} are both {}. Give one file of each rank.",
                                          twin->file, std::next(twin)->file, rank_label(*twin)));
  }
  if (all.size() == 1) {
    report.warnings.emplace_back(
        "This is one rank, with no other to compare it to. Give the folder that holds them all.");
  } else if (lineup.matched == 0) {
    report.warnings.emplace_back(
        "No collective could be lined up, so the ranks are compared by their steps' lengths.");
  } else if (lineup.unmatched != 0) {
    report.warnings.push_back(fmt::format("The waits leave out {}, which not every rank has.",
                                          count_of(lineup.unmatched, "collective call")));
  }
}

class RanksView : public ViewOfParts<RankTimes> {
 public:
  void begin_process(const Process& process) override {
    collector_ = std::make_unique<RankCollector>(process);
  }
  void on_span(const Event& span) override { collector_->add_span(span); }
  void on_slice(const Event& slice) override { collector_->add_slice(slice); }
  void on_step(const Event& step) override { collector_->add_step(step); }
  void on_work(const Event& work) override { collector_->add_work(work); }

  void end_process(const Process& process) override {
    RankTimes times = collector_->finish();
    if (!times.steps.empty() && (takes_steps(process) || has_collectives(times))) {
      parts_.push_back(std::move(times));
    }
    collector_.reset();
  }

  void finish(const Totals& /*totals*/, Report& report) override {
    report.table.columns = rank_columns();
    // A launcher is no rank.
    const auto is_rank = [](const RankTimes& it) { return it.rank || has_collectives(it); };
    if (std::any_of(parts_.begin(), parts_.end(), is_rank)) {
      std::erase_if(parts_, std::not_fn(is_rank));
    } else if (parts_.size() < 2) {
      report.warnings.emplace_back("These steps hold no ranks: no process was part of a group.");
      return;
    }
    std::stable_sort(parts_.begin(), parts_.end(),
                     [](const RankTimes& a, const RankTimes& b) { return a.rank < b.rank; });
    const Lineup lineup(parts_);
    if (lineup.steps.empty()) {
      report.warnings.emplace_back(
          "These files have no step in common, so they cannot be lined up. Give the ranks of one "
          "job, profiled over the same steps.");
      return;
    }
    for (size_t i = 0; i < parts_.size(); ++i) {
      report.table.rows.push_back(rank_row(parts_[i], lineup, i));
    }
    report.table.title = "Ranks (means a step)";
    warn_of_lineup(parts_, lineup, report);
    if (parts_.size() == 1) return;
    report.table.notes.push_back(verdict(lineup));
    report.excerpts.push_back(lined_up_steps(parts_, lineup));
    if (lineup.matched != 0) report.excerpts.push_back(lined_up_collectives(parts_, lineup));
  }

 private:
  static bool has_collectives(const RankTimes& times) {
    return std::any_of(times.steps.begin(), times.steps.end(),
                       [](auto& step) { return !step.second.collectives.empty(); });
  }

  [[nodiscard]] std::string verdict(const Lineup& lineup) const {
    if (!lineup.straggler) return "No rank is late by a tenth of a step or more.";
    const LinedUpRank& late = lineup.ranks[*lineup.straggler];
    return fmt::format("The straggler is {}: it is {} late, {} of a step. {}",
                       rank_label(parts_[*lineup.straggler]), format_ns(late.late_ns),
                       format_share(ratio(late.late_ns, late.step_ns)), lineup.cause);
  }

  std::unique_ptr<RankCollector> collector_;
};

}  // namespace

std::unique_ptr<MergingView> make_ranks_view(const Query& /*query*/) {
  return std::make_unique<RanksView>();
}

}  // namespace opscope::views
