// A table's cells as people read them, for the text and HTML formats.
#pragma once

#include <string>
#include <vector>

#include "views/table.h"

namespace opscope::render {

/// The indices of the columns that people see.
std::vector<size_t> titled_columns(const views::Table& table);

bool has_rows_for_people(const views::Table& table);

/// Printable. The first titled column takes the row's label, if it has one.
std::string cell_text(const views::Table& table, const views::Row& row, size_t column);

/// "Lost: 2 damaged_chunks." or nothing.
std::string describe_losses(const views::Report& report);

}  // namespace opscope::render
