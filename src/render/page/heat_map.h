// The page's heat map of ranks by steps.
#pragma once

#include "views/table.h"

namespace opscope::render {

/// From the tables of the steps and ranks views: for each part of a step, each rank's times. In a
/// long run a cell is the mean of several steps. Empty with fewer than two ranks.
views::Value rank_heat_map(const views::Table& steps, const views::Table& ranks);

}  // namespace opscope::render
