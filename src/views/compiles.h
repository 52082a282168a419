// What did compilation cost, and why was it repeated?
#pragma once

#include "views/view.h"

namespace opscope::views {

std::unique_ptr<MergingView> make_compiles_view(const Query& query);

}  // namespace opscope::views
