#include "views/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "views/units.h"

namespace opscope::views {
namespace {

constexpr size_t kModuleRows = 20;
constexpr size_t kOperatorRows = 10;

/// The rows with the largest values of `key`, in their order. A tree stays whole, since a parent
/// has at least its child's time.
Table excerpt(Table table, std::string_view view, std::string_view key, size_t most) {
  if (table.rows.size() <= most) return table;
  const size_t column = table.column_index(key);
  std::vector<double> values;
  for (const Row& row : table.rows) values.push_back(row.cells[column].number());
  std::sort(values.begin(), values.end(), std::greater());
  std::erase_if(table.rows, [&](const Row& row) {
    return !row.stays_last && row.cells[column].number() < values[most - 1];
  });
  table.title +=
      fmt::format(" (top {} of {}; all with --view {})", table.rows.size(), values.size(), view);
  return table;
}

}  // namespace

SummaryView::SummaryView(const Query& query) : modules_(query), ops_(query) {
  parts_.add(modules_);
  parts_.add(ops_);
}

void SummaryView::finish(const Totals& totals, Report& report) {
  Report modules;
  Report ops;
  modules_.finish(totals, modules);
  ops_.finish(totals, ops);
  report.table.columns = {{"finding", "Finding"}, {"share", "Share", Unit::kShare}, {"advice"}};
  modules.table.title = "Modules";
  ops.table.title = "Operators";
  report.excerpts.push_back(excerpt(modules.table, "modules", "total", kModuleRows));
  report.excerpts.push_back(excerpt(ops.table, "ops", "self", kOperatorRows));
}

}  // namespace opscope::views
