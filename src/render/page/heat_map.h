// The page's heat map of ranks by steps.
#pragma once

#include "analysis/results.h"
#include "views/table.h"

namespace opscope::render {

/// For each part of a step, each rank's times. In a long run a cell is the mean of several steps.
/// Empty with fewer than two ranks.
views::JsonValue rank_heat_map(const analysis::Results& results);

}  // namespace opscope::render
