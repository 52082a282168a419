// Shows what a generated kernel came from.
#pragma once

#include "analysis/origins.h"
#include "views/table.h"

namespace opscope::views {

void add_origin_columns(Table& table);
/// Adds the cells of those columns, and lines that say the same.
void add_origin(const analysis::OriginNames& origin, Row& row);

}  // namespace opscope::views
