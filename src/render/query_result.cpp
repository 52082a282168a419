#include "render/query_result.h"

#include <fmt/format.h>

#include <set>

#include "model/units.h"
#include "render/csv.h"
#include "render/json.h"
#include "render/text.h"

namespace opscope::render {
namespace {

constexpr size_t kTextRows = 1000;

}  // namespace

QueryResult::QueryResult(std::string format, const std::vector<std::string>& keys)
    : format_(std::move(format)) {
  std::set<std::string> taken;
  for (const std::string& wanted : keys) {
    std::string key = wanted;
    for (int n = 2; !taken.insert(key).second; ++n) key = fmt::format("{}_{}", wanted, n);
    table_.columns.push_back({key, printable(key)});
  }
}

std::vector<std::string> QueryResult::keys() const {
  std::vector<std::string> keys;
  for (const views::Column& column : table_.columns) keys.push_back(column.key);
  return keys;
}

std::string QueryResult::begin() const {
  std::string out;
  if (format_ == "json") write_json_start("sql", append_to(out));
  if (format_ == "csv") write_csv(table_, append_to(out));
  return out;
}

std::string QueryResult::add(const views::List& cells) {
  ++rows_;
  std::string out;
  if (format_ == "json") write_json_row(table_, cells, rows_ == 1, append_to(out));
  if (format_ == "csv") out = csv_line(cells);
  if (format_ == "text" && rows_ <= kTextRows) keep_for_text(cells);
  return out;
}

// Numbers stay exact, since only the query knows their units.
void QueryResult::keep_for_text(const views::List& cells) {
  views::Row& row = table_.rows.emplace_back();
  for (size_t i = 0; i < cells.size(); ++i) {
    const auto& cell = cells[i].base();
    if (std::holds_alternative<int64_t>(cell) || std::holds_alternative<double>(cell)) {
      table_.columns[i].unit = views::Unit::kCount;
    }
    if (const auto* real = std::get_if<double>(&cell)) {
      row.cells.emplace_back(fmt::format("{}", *real));
    } else {
      const bool is_plain = cells[i].is_null() || std::holds_alternative<std::string>(cell);
      row.cells.push_back(is_plain ? cells[i] : to_json(cells[i]));
    }
  }
}

std::string QueryResult::end(const views::Report& source, Terminal terminal) {
  std::string out;
  if (format_ == "json") write_json_end(source, append_to(out));
  if (format_ != "text") return out;
  if (rows_ == 0) return "No rows.\n";
  if (rows_ > kTextRows) {
    table_.notes.push_back(fmt::format("The first {} of {}; all with --format csv or json.",
                                       format_count(kTextRows), count_of(rows_, "row")));
  }
  terminal.columns = 0;  // Every column was asked for.
  return to_text(table_, terminal);
}

}  // namespace opscope::render
