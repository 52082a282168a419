// A report as an HTML fragment, for notebooks.
#pragma once

#include <string>

#include "views/table.h"

namespace opscope::render {

std::string to_html(const views::Report& report);

}  // namespace opscope::render
