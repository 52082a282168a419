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

/// The row with the most self time, and a way to read its cells by key.
class Hottest {
 public:
  explicit Hottest(const Table& table) : table_(table) {
    const size_t self = table.column_index("self_ns");
    for (const Row& row : table.rows) {
      if (row.stays_last) continue;
      if (row_ == nullptr || row.cells[self].number() > row_->cells[self].number()) row_ = &row;
    }
  }

  explicit operator bool() const { return row_ != nullptr; }
  [[nodiscard]] double number(std::string_view key) const {
    return row_->cells[table_.column_index(key)].number();
  }
  [[nodiscard]] const std::string& text(std::string_view key) const {
    return std::get<std::string>(row_->cells[table_.column_index(key)].base());
  }

 private:
  const Table& table_;
  const Row* row_ = nullptr;
};

void add_finding(Table& findings, const std::string& finding, double share,
                 const std::string& advice) {
  findings.rows.push_back(
      {.cells = {finding, share, advice}, .label = finding, .details = {advice}});
}

void find_module(const Table& modules, double total_ns, Table& findings) {
  const Hottest module(modules);
  if (!module) return;
  const std::string& name = module.text(module.text("path").empty() ? "root" : "path");
  const double share = ratio(module.number("self_ns"), total_ns);
  add_finding(
      findings,
      fmt::format("Module {} ({}) has the most time of its own: {}, {} of the total.", name,
                  module.text("type"), format_ns(module.number("self_ns")), format_share(share)),
      share, fmt::format("See what it runs with --view ops --module {}", name));
}

void find_operator(const Table& ops, double total_ns, Table& findings) {
  const Hottest op(ops);
  if (!op) return;
  // Threads and workers together may be busy for longer than the run took.
  const double share = std::min(op.number("share"), ratio(op.number("self_ns"), total_ns));
  add_finding(
      findings,
      fmt::format("{} has the most self time: {} in {}, {} of the total.", op.text("name"),
                  format_ns(op.number("self_ns")),
                  count_of(static_cast<uint64_t>(op.number("calls")), "call"), format_share(share)),
      share, "Compare its mean with its max in --view ops to tell steady cost from rare stalls.");
}

void find_outside(const Table& modules, Table& findings) {
  constexpr double kNoteworthyShare = 0.25;
  if (modules.rows.empty()) return;
  const double share = modules.rows.back().cells[modules.column_index("share")].number();
  if (share < kNoteworthyShare) return;
  add_finding(
      findings,
      fmt::format("{} of the time is outside any module: start-up, input, the optimizer and "
                  "the loop's own code.",
                  format_share(share)),
      share, "Leave start-up out with --steps 1: and name the rest with opscope.scope.");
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
  report.table.title = "Findings";
  report.table.columns = {{"finding"}, {"share", "", Unit::kShare}, {"advice"}};
  const auto total_ns = static_cast<double>(std::max(modules_.total_ns(), report.wall_ns));
  find_module(modules.table, total_ns, report.table);
  if (totals.level >= events::Level::kOps) find_operator(ops.table, total_ns, report.table);
  find_outside(modules.table, report.table);
  report.table.sort_by("share");
  if (report.table.rows.empty())
    report.warnings.emplace_back("No module or operator was recorded.");
  modules.table.title = "Modules";
  ops.table.title = "Operators";
  report.excerpts.push_back(excerpt(modules.table, "modules", "total", kModuleRows));
  report.excerpts.push_back(excerpt(ops.table, "ops", "self", kOperatorRows));
}

}  // namespace opscope::views
