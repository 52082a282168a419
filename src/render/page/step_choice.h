// Which of the steps view's rows the page draws, and which steps get a timeline.
#pragma once

#include <optional>
#include <vector>

#include "views/table.h"

namespace opscope::render {

struct StepChoice {
  std::optional<uint64_t> typical;
  std::vector<uint64_t> wanted;  // That one and the slowest.
  std::vector<uint64_t> others;  // The most telling first.
};

/// Also leaves the table one row a step, its slowest process's, and thins a very long run.
StepChoice choose_steps(views::Table& steps);

}  // namespace opscope::render
