// Reports as JSON. It is ASCII, so that no name can act on the terminal that shows it, and bytes
// that are not UTF-8 become U+FFFD.
#pragma once

#include <functional>
#include <string>

#include "views/table.h"

namespace opscope::render {

/// Takes the output piece by piece, so that it is never whole in memory.
using TextSink = std::function<void(std::string_view)>;

inline TextSink append_to(std::string& out) {
  return [&out](std::string_view text) { out += text; };
}

void write_json(const views::Report& report, const TextSink& sink);
std::string to_json(const views::Report& report);
std::string to_json(const views::JsonValue& value);

// The parts of a report's JSON, for rows that stream.
void write_json_start(const std::string& view, const TextSink& sink);
void write_json_row(const views::Table& table, const views::List& cells, bool is_first,
                    const TextSink& sink);
void write_json_end(const views::Report& report, const TextSink& sink);

}  // namespace opscope::render
