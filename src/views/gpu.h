// How busy was each device, with what, and what was the CPU doing while it was idle?
#pragma once

#include <memory>

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_gpu_view(const Query& query);

}  // namespace opscope::views
