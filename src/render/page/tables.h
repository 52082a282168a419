// The views' tables as the page's script reads them, each within its share of the file's size.
#pragma once

#include <string>

#include "views/table.h"

namespace opscope::render {

/// JSON that is safe inside a script element, with control characters in texts spelled out.
std::string page_json(views::JsonValue value);

/// The report's table, with its further tables as "excerpts". Rows that do not fit in about
/// `most_bytes` are left out, with a note: the lightest, and then the last.
views::JsonValue page_table(const views::Report& report, size_t most_bytes);

/// Cuts a very long text short, and marks the cut.
std::string clipped(std::string_view text, size_t most_bytes);

}  // namespace opscope::render
