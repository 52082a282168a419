// Which steps the page draws, and which of them get a timeline.
#pragma once

#include "analysis/results.h"
#include "views/table.h"

namespace opscope::render {

struct StepChoice {
  /// The steps view with one row a step, its slowest process's, and thinned in a very long run.
  views::Report drawn;
  std::optional<uint64_t> typical = {};
  std::vector<uint64_t> wanted = {};  // That one and the slowest.
  std::vector<uint64_t> others = {};  // Those drawn, the most telling first.
};

StepChoice choose_steps(const analysis::Results& results);

}  // namespace opscope::render
