// Which kernels took the devices' time, and which operator and module launched them?
#pragma once

#include <memory>

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_kernels_view(const Query& query);

}  // namespace opscope::views
