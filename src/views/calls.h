// What does each operator receive, and from which line?
#pragma once

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_calls_view(const Query& query);

}  // namespace opscope::views
