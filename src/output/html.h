// A report as an HTML fragment, for notebooks.
#pragma once

#include <string>

#include "views/table.h"

namespace opscope::output {

std::string to_html(const views::Report& report);

}  // namespace opscope::output
