// Which rank do the others wait for, and where did its time go?
#pragma once

#include <memory>

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_ranks_view(const Query& query);

}  // namespace opscope::views
