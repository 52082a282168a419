// Which calls make the CPU wait for the GPU, and how busy is the GPU?
#pragma once

#include "views/view.h"

namespace opscope::views {

/// Leaves out step 0 where there are others. Its facts are "busy_share", "wait_share" and
/// "mean_work_ns".
std::unique_ptr<MergingView> make_stalls_view(const Query& query);

}  // namespace opscope::views
