#include "render/page/heat_map.h"

#include <algorithm>
#include <map>

namespace opscope::render {
namespace {

constexpr size_t kMostHeatCells = 6000;
constexpr size_t kMostHeatColumns = 240;

int64_t whole_number(const views::Value& value) { return static_cast<int64_t>(value.number()); }

class HeatGrid {
 public:
  explicit HeatGrid(const views::Table& steps)
      : steps_(steps), rank_(steps.column_index("rank")), step_(steps.column_index("step")) {
    for (const views::Row& row : steps.rows) {
      if (row.cells[rank_].is_null()) continue;
      rows_[whole_number(row.cells[rank_])];
      columns_[whole_number(row.cells[step_])];
    }
    for (auto& [rank, position] : rows_) {
      position = ranks.size();
      ranks.emplace_back(rank);
    }
    if (ranks.empty()) return;
    const size_t most = std::clamp<size_t>(kMostHeatCells / ranks.size(), 1, kMostHeatColumns);
    run = (columns_.size() + most - 1) / most;
    size_t seen = 0;
    for (auto& [step, position] : columns_) {
      position = seen++ / run;
      if (position == first_steps.size()) first_steps.emplace_back(step);
    }
    sums_.resize(ranks.size() * first_steps.size());
  }

  void add(const views::Value& rank, const views::Value& step, int64_t ns) {
    const auto row = rows_.find(whole_number(rank));
    const auto column = columns_.find(whole_number(step));
    if (rank.is_null() || row == rows_.end() || column == columns_.end()) return;
    auto& [total_ns, count] = sums_[row->second * first_steps.size() + column->second];
    total_ns += ns;
    ++count;
  }

  void add_column(size_t column) {
    for (const views::Row& row : steps_.rows) {
      add(row.cells[rank_], row.cells[step_], whole_number(row.cells[column]));
    }
  }

  /// Makes a part of the means of what was added, if anything was, and starts afresh.
  void end_part(const std::string& title) {
    views::List means(sums_.size());
    for (size_t i = 0; i < sums_.size(); ++i) {
      if (sums_[i].second != 0) means[i].emplace<int64_t>(sums_[i].first / sums_[i].second);
      sums_[i] = {};
    }
    if (!std::ranges::all_of(means, &views::Value::is_null)) {
      parts.emplace_back(title, std::move(means));
    }
  }

  views::List ranks;
  views::List first_steps;
  uint64_t run = 1;  // Steps in a cell.
  views::Fields parts;

 private:
  const views::Table& steps_;
  size_t rank_;
  size_t step_;
  std::map<int64_t, size_t> rows_;
  std::map<int64_t, size_t> columns_;
  std::vector<std::pair<int64_t, int64_t>> sums_;  // With their counts.
};

}  // namespace

views::Value rank_heat_map(const views::Table& steps, const views::Table& ranks) {
  if (steps.rows.empty()) return {};
  HeatGrid grid(steps);
  if (grid.ranks.size() < 2) return {};
  for (const views::Row& row : ranks.rows) {
    const views::Cells cells{ranks, row};
    for (const views::Value& step : std::get<views::List>(cells.at("by_step").base())) {
      const auto& fields = std::get<views::Fields>(step.base());
      grid.add(cells.at("rank"), field(fields, "step"),
               whole_number(field(fields, "wall_ns")) - whole_number(field(fields, "wait_ns")));
    }
  }
  grid.end_part("Busy");
  for (const char* key : {"wall", "data", "forward", "backward", "optimizer", "other", "device"}) {
    const size_t column = steps.column_index(key);
    if (steps.columns[column].title.empty()) continue;
    grid.add_column(column);
    grid.end_part(steps.columns[column].title);
  }
  return views::Fields{{"ranks", std::move(grid.ranks)},
                       {"steps", std::move(grid.first_steps)},
                       {"run", grid.run},
                       {"parts", std::move(grid.parts)}};
}

}  // namespace opscope::render
