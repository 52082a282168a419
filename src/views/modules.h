// Which module took the time, forward and backward?
#pragma once

#include "views/view.h"

namespace opscope::views {

inline constexpr std::string_view kOutsideLabel = "(outside any module)";
// Parts of that, where a view tells them apart.
inline constexpr std::string_view kDataLabel = "(data loading)";
inline constexpr std::string_view kOptimizerLabel = "(optimizer)";

/// Its fact "total_ns" is what the shares are shares of.
std::unique_ptr<MergingView> make_modules_view(const Query& query);

}  // namespace opscope::views
