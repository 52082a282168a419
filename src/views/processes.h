// Which processes were recorded, and how did each end?
#pragma once

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_processes_view(const Query& query);

}  // namespace opscope::views
