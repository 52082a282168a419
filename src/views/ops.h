// Which operator, backward node or scope took the time?
#pragma once

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_ops_view(const Query& query);

}  // namespace opscope::views
