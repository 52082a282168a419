// `--fold`: numbered siblings of one type become one module, such as "h.[0-11]".
#pragma once

#include "analysis/modules.h"

namespace opscope::analysis {

/// Parents come before their children, in the argument and in the result.
std::vector<ModuleTotals> fold_numbered_siblings(std::span<const ModuleTotals> modules);

}  // namespace opscope::analysis
