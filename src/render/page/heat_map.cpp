#include "render/page/heat_map.h"

#include "views/columns.h"

namespace opscope::render {
namespace {

constexpr size_t kMostHeatCells = 6000;
constexpr size_t kMostHeatColumns = 240;

/// Means, in a row for each rank and a column for each run of steps.
struct HeatGrid {
  std::vector<uint64_t> ranks;  // Both ascend.
  std::vector<uint64_t> steps;
  uint64_t run = 1;                                                           // Steps in a cell.
  std::map<std::string_view, std::vector<std::pair<int64_t, int64_t>>> sums;  // With their counts.

  [[nodiscard]] size_t columns() const { return (steps.size() + run - 1) / run; }

  [[nodiscard]] std::optional<size_t> cell(std::optional<uint64_t> rank, uint64_t step) const {
    const auto row = std::ranges::lower_bound(ranks, rank.value_or(0));
    const auto column = std::ranges::lower_bound(steps, step);
    if (row == ranks.end() || *row != rank || column == steps.end() || *column != step) return {};
    return (row - ranks.begin()) * columns() + (column - steps.begin()) / run;
  }

  void add(std::string_view part, std::optional<size_t> cell, int64_t ns) {
    if (!cell) return;
    auto& cells = sums.try_emplace(part, ranks.size() * columns()).first->second;
    cells[*cell].first += ns;
    ++cells[*cell].second;
  }
};

void add_distinct(std::vector<uint64_t>& ascending, uint64_t number) {
  const auto at = std::ranges::lower_bound(ascending, number);
  if (at == ascending.end() || *at != number) ascending.insert(at, number);
}

void add_heat(const analysis::Results& results, HeatGrid& grid) {
  const auto& ranks = results.get<analysis::RankStats>();
  for (size_t rank = 0; rank < ranks.ranks.size(); ++rank) {
    const auto& steps = ranks.comparison.ranks[rank].steps;
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto [step, wall_ns, wait_ns] = steps[i];
      grid.add("Busy", grid.cell(ranks.ranks[rank].rank, step), wall_ns - wait_ns);
    }
  }
  const auto& stats = results.get<analysis::StepStats>();
  const bool has_devices = results.overview().has_devices;
  for (const analysis::ProcessSteps& process : stats.processes) {
    for (size_t i = 0; i < process.kept.size(); ++i) {
      const analysis::StepTimes step = process.step(i);
      const std::optional<size_t> cell = grid.cell(process.window.rank, step.number);
      grid.add("Wall", cell, step.wall_ns);
      for (size_t activity = 0; activity < kActivities; ++activity) {
        if (!stats.has_time_in(static_cast<Activity>(activity))) continue;
        grid.add(views::kActivityTitles.at(activity), cell, step.activities[activity]);
      }
      if (has_devices) grid.add("GPU", cell, step.device_ns);
    }
  }
}

}  // namespace

views::JsonValue rank_heat_map(const analysis::Results& results) {
  const auto& stats = results.get<analysis::StepStats>();
  HeatGrid grid;
  for (const analysis::ProcessSteps& process : stats.processes) {
    if (!process.window.rank || process.kept.empty()) continue;
    add_distinct(grid.ranks, *process.window.rank);
    for (size_t i = 0; i < process.kept.size(); ++i)
      add_distinct(grid.steps, process.step(i).number);
  }
  if (grid.ranks.size() < 2 || stats.steady_steps == 0) return {};
  const size_t most = std::clamp<size_t>(kMostHeatCells / grid.ranks.size(), 1, kMostHeatColumns);
  grid.run = (grid.steps.size() + most - 1) / most;
  add_heat(results, grid);

  views::List first_steps;
  for (size_t i = 0; i < grid.steps.size(); i += grid.run) first_steps.emplace_back(grid.steps[i]);
  views::Fields parts;
  for (const char* part :
       {"Busy", "Wall", "Data", "Forward", "Backward", "Optimizer", "Other", "GPU"}) {
    views::List means;
    for (const auto& [ns, count] : grid.sums[part]) {
      means.push_back(count == 0 ? views::JsonValue() : views::JsonValue(ns / count));
    }
    if (!means.empty()) parts.emplace_back(part, std::move(means));
  }
  return views::Fields{{"ranks", views::List(grid.ranks.begin(), grid.ranks.end())},
                       {"steps", std::move(first_steps)},
                       {"run", grid.run},
                       {"parts", std::move(parts)}};
}

}  // namespace opscope::render
