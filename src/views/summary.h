// What should I do first? A few findings, the largest first, then the top of the other views.
#pragma once

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_summary_view(const Query& query);

}  // namespace opscope::views
