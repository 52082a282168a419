// What the page makes of the steps view: which steps to draw and open, and the heat map.
#pragma once

#include <optional>
#include <vector>

#include "views/table.h"

namespace opscope::output {

struct StepChoice {
  std::optional<uint64_t> typical;
  std::vector<uint64_t> wanted;  // That one and the slowest.
  std::vector<uint64_t> others;  // The most telling first.
};

/// Also leaves the table one row a step, its slowest process's, and thins a very long run.
StepChoice choose_steps(views::Table& steps);

/// For each part of a step, a row of mean times for each rank. Empty with fewer than two ranks.
views::Value rank_heat_map(const views::Table& steps);

}  // namespace opscope::output
