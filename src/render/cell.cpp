#include "render/cell.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/units.h"
#include "render/terminal.h"

namespace opscope::render {
namespace {

using views::Unit;

std::string value_text(const views::JsonValue& value, Unit unit) {
  if (value.is_null()) return unit == Unit::kText ? "" : "-";
  if (const auto* text = std::get_if<std::string>(&value.base())) return *text;
  if (const auto* flag = std::get_if<bool>(&value.base())) return *flag ? "yes" : "";
  switch (unit) {
    case Unit::kCount:
      return format_count(static_cast<int64_t>(value.number()));
    case Unit::kNs:
      return format_ns(value.number());
    case Unit::kShare:
      return format_share(value.number());
    case Unit::kDecimal:
      return fmt::format("{:.2f}", value.number());
    case Unit::kBytes:
      return format_bytes(value.number());
    case Unit::kFlops:
      return format_flops(value.number());
    case Unit::kFlopRate:
      return format_flops(value.number()) + "/s";
    case Unit::kText:
      break;
  }
  return fmt::format("{:.0f}", value.number());
}

}  // namespace

std::vector<size_t> titled_columns(const views::Table& table) {
  std::vector<size_t> titled;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (!table.columns[i].title.empty()) titled.push_back(i);
  }
  return titled;
}

bool has_rows_for_people(const views::Table& table) {
  return !std::ranges::all_of(table.rows, &views::Row::is_routine);
}

std::string cell_text(const views::Table& table, const views::Row& row, size_t column) {
  const bool is_label = !row.label.empty() && column == titled_columns(table).front();
  if (is_label) return printable(row.label);
  const std::string text = value_text(row.cells[column], table.columns[column].unit);
  return printable(table.columns[column].shows_last_segment ? text.substr(text.rfind('.') + 1)
                                                            : text);
}

std::string describe_losses(const views::Report& report) {
  std::vector<std::string> counts;
  for (const auto& [counter, count] : report.lost) {
    counts.push_back(fmt::format("{} {}", counter, format_count(static_cast<int64_t>(count))));
  }
  return counts.empty() ? "" : fmt::format("Lost: {}.", fmt::join(counts, ", "));
}

}  // namespace opscope::render
