// Where does a step go, why was this one slow, and is the loop input-bound?
#pragma once

#include "views/view.h"

namespace opscope::views {

/// The same with rows for slow steps only, so that its memory does not grow with the run.
std::unique_ptr<MergingView> make_slow_steps_view();

std::unique_ptr<MergingView> make_steps_view(const Query& query);

}  // namespace opscope::views
