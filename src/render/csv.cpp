#include "render/csv.h"

#include "render/json.h"

namespace opscope::render {
namespace {

std::string text_field(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of("\",\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + "\"";
}

std::string field(const views::Value& value) {
  if (value.is_null()) return "";
  if (const auto* text = std::get_if<std::string>(&value.base())) return text_field(*text);
  const std::string json = to_json(value);
  return json.starts_with('[') || json.starts_with('{') ? text_field(json) : json;
}

}  // namespace

std::string csv_line(const views::List& cells) {
  std::string out;
  for (const views::Value& cell : cells) out += (&cell == cells.data() ? "" : ",") + field(cell);
  // Readers skip a blank line.
  return out.empty() ? "\"\"\n" : out + "\n";
}

std::string to_csv(const views::Table& table) {
  views::List keys;
  for (const views::Column& column : table.columns) keys.emplace_back(column.key);
  std::string out = csv_line(keys);
  for (const views::Row& row : table.rows) out += csv_line(row.cells);
  return out;
}

}  // namespace opscope::render
