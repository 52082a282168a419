// A report's rows as CSV.
#pragma once

#include <string>

#include "views/table.h"

namespace opscope::render {

/// A text that a spreadsheet would run as a formula gets an apostrophe in front.
std::string to_csv(const views::Table& table);
std::string csv_line(const views::List& cells);

}  // namespace opscope::render
