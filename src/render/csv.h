// A report's rows as CSV.
#pragma once

#include <string>

#include "render/json.h"
#include "views/table.h"

namespace opscope::render {

/// A text that a spreadsheet would run as a formula gets an apostrophe in front.
void write_csv(const views::Table& table, const TextSink& sink);
std::string csv_line(const views::List& cells);

}  // namespace opscope::render
