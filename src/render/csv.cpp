#include "render/csv.h"

namespace opscope::render {
namespace {

std::string text_field(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of("\",\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + "\"";
}

std::string field(const views::JsonValue& value) {
  if (value.is_null()) return "";
  if (const auto* text = std::get_if<std::string>(&value.base())) return text_field(*text);
  return value.is_nested() ? text_field(to_json(value)) : to_json(value);
}

}  // namespace

std::string csv_line(const views::List& cells) {
  std::string out;
  for (const views::JsonValue& cell : cells)
    out += (&cell == cells.data() ? "" : ",") + field(cell);
  // Readers skip a blank line.
  return out.empty() ? "\"\"\n" : out + "\n";
}

void write_csv(const views::Table& table, const TextSink& sink) {
  views::List keys;
  for (const views::Column& column : table.columns) keys.emplace_back(column.key);
  sink(csv_line(keys));
  for (size_t i = 0; i < table.size(); ++i) sink(csv_line(table.row(i).cells));
}

}  // namespace opscope::render
