// Reports as JSON.
#pragma once

#include <string>

#include "views/table.h"

namespace opscope::render {

/// Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const views::Report& report);
std::string to_json(const views::Value& value);

// The parts of a report's JSON, for rows that stream.
std::string json_opening(const std::string& view);
std::string json_row(const views::Table& table, const views::List& cells, bool is_first);
std::string json_closing(const views::Report& report);

}  // namespace opscope::render
