// The steps' timelines as the page's script reads them.
#pragma once

#include "analysis/step_timelines.h"
#include "views/table.h"

namespace opscope::render {

views::Fields page_timelines(const analysis::StepTimelines& timelines);

}  // namespace opscope::render
