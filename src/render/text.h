// Reports as aligned text that fits the terminal.
#pragma once

#include <string>

#include "render/terminal.h"
#include "views/table.h"

namespace opscope::render {

std::string to_text(const views::Report& report, const Terminal& terminal);
std::string to_text(const views::Table& table, const Terminal& terminal);

/// The report's headline, warnings and losses alone, for formats that have no place for them.
std::string to_text_remarks(const views::Report& report, const Terminal& terminal);
std::string to_text_warnings(const views::Report& report, const Terminal& terminal);

}  // namespace opscope::render
