#include "render/page/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "model/units.h"
#include "render/json.h"
#include "render/terminal.h"

namespace opscope::render {
namespace {

using views::Fields;
using views::JsonValue;
using views::List;

constexpr size_t kLongestCell = 1000;

/// Also puts each time as people are shown it.
void for_each_text(JsonValue& value, const auto& change) {
  if (const auto* time = std::get_if<views::NetTime>(&value)) value = int64_t{time->shown_ns};
  if (auto* text = std::get_if<std::string>(&value)) *text = change(*text);
  if (auto* list = std::get_if<List>(&value)) {
    for (JsonValue& item : *list) for_each_text(item, change);
  }
  if (auto* fields = std::get_if<Fields>(&value)) {
    for (auto& field : *fields) for_each_text(field.second, change);
  }
}

JsonValue row_value(const views::Table& table, size_t index) {
  views::Row row = table.all_rows ? table.row(index) : table.rows[index];
  List& cells = row.cells;
  for (size_t i = 0; i < cells.size(); ++i) {
    // The row's details say the same for people.
    if (cells[i].is_nested() && table.columns[i].title.empty()) cells[i] = {};
  }
  JsonValue both = List{std::move(cells), List{row.label, uint64_t{row.depth},
                                               List(row.details.begin(), row.details.end())}};
  for_each_text(both, [](const std::string& text) { return clipped(text, kLongestCell); });
  return both;
}

std::vector<size_t> rows_that_fit(const views::Table& table, size_t& room) {
  // No row is shorter than a byte.
  std::vector<size_t> order(table.all_rows ? std::min(table.size(), room) : table.size());
  std::iota(order.begin(), order.end(), 0);
  if (!table.all_rows) {
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return table.rows[i].weight; });
  }
  size_t kept = 0;
  for (; kept < order.size(); ++kept) {
    const size_t bytes = page_json(row_value(table, order[kept])).size();
    if (bytes > room) break;
    room -= bytes;
  }
  order.resize(kept);
  std::ranges::sort(order);
  return order;
}

Fields table_fields(const views::Table& table, const std::string& view, size_t& room) {
  constexpr std::array kUnits = {"text",    "count", "ns",    "share",
                                 "decimal", "bytes", "flops", "flop_rate"};
  List columns;
  for (const views::Column& column : table.columns) {
    columns.emplace_back(Fields{{"key", column.key},
                                {"title", column.title},
                                {"unit", std::string(kUnits.at(static_cast<size_t>(column.unit)))},
                                {"bar", column.has_bar},
                                {"last_segment", column.shows_last_segment}});
  }
  List rows;
  List looks;
  for (const size_t index : rows_that_fit(table, room)) {
    JsonValue both = row_value(table, index);
    rows.push_back(std::move(std::get<List>(both)[0]));
    looks.push_back(std::move(std::get<List>(both)[1]));
  }
  List notes(table.notes.begin(), table.notes.end());
  if (rows.size() < table.size()) {
    notes.emplace_back(
        fmt::format("To keep this file small it holds {} of {}. The rest are in: opscope {}",
                    format_count(std::ssize(rows)), count_of(table.size(), "row"),
                    view == "diff" ? "diff --format csv" : "report --view " + view));
  }
  return {{"title", table.title},
          {"columns", std::move(columns)},
          {"rows", std::move(rows)},
          {"looks", std::move(looks)},
          {"notes", std::move(notes)}};
}

}  // namespace

std::string clipped(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  const auto continues = [&](size_t at) { return (static_cast<uint8_t>(text[at]) >> 6U) == 2; };
  while (most_bytes > 0 && continues(most_bytes)) --most_bytes;
  return std::string(text.substr(0, most_bytes)) + "…";
}

std::string page_json(JsonValue value) {
  for_each_text(value, printable);
  std::string json;
  // With no "<", nothing can end the script element or open a comment in it.
  for (const char letter : to_json(value)) {
    json += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  }
  return json;
}

JsonValue page_table(const views::Report& report, size_t most_bytes) {
  const size_t room = most_bytes / 4 / std::max<size_t>(1, report.excerpts.size());
  List excerpts;
  for (const views::Table& excerpt : report.excerpts) {
    if (excerpt.rows.empty()) continue;
    size_t left = room;
    excerpts.emplace_back(table_fields(excerpt, report.view, left));
    most_bytes -= room - left;
  }
  Fields fields = table_fields(report.table, report.view, most_bytes);
  fields.emplace_back("facts", report.facts);
  fields.emplace_back("excerpts", std::move(excerpts));
  return fields;
}

}  // namespace opscope::render
