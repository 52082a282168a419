// Merges numbered siblings of one type, so that "h.0" to "h.11" become "h.[0-11]".
#pragma once

#include "analysis/modules.h"

namespace opscope::analysis {

/// Parents come before their children, in both. With `time_of`, a sibling whose time stands out
/// stays by itself.
std::vector<ModuleTotals> fold_numbered_siblings(std::span<const ModuleTotals> modules,
                                                 int64_t (*time_of)(const ModuleTotals&) = nullptr);

/// Nothing unless the paths, of which there must be one, differ in one numbered segment at most.
std::optional<std::string> fold_paths(std::span<const std::string> paths);

}  // namespace opscope::analysis
