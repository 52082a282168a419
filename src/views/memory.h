// Who holds the memory at its peak, and does it leak?
#pragma once

#include "views/view.h"

namespace opscope::views {

inline constexpr std::string_view kPredatesLabel = "(before the recording)";

/// Its fact "leaks" lists the devices whose live bytes grow from step to step.
std::unique_ptr<MergingView> make_memory_view(const Query& query);

}  // namespace opscope::views
