#include "views/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "views/compiles.h"
#include "views/findings.h"
#include "views/memory.h"
#include "views/modules.h"
#include "views/ops.h"
#include "views/parts.h"
#include "views/stalls.h"
#include "views/steps.h"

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
    const double value = row.cells[column].number();
    return !row.stays_last && (value < values[most - 1] || (value == 0 && values[0] != 0));
  });
  table.title +=
      fmt::format(" (top {} of {}; all with --view {})", table.rows.size(), values.size(), view);
  return table;
}

class SummaryView : public events::BroadcastAs<MergingView> {
 public:
  explicit SummaryView(const Query& query)
      : views_{{{make_modules_view(query), &Evidence::modules},
                {make_ops_view(query), &Evidence::ops},
                {make_slow_steps_view(), &Evidence::slow_steps},
                {make_compiles_view(query), &Evidence::compiles},
                {make_memory_view(query), &Evidence::memory},
                {make_stalls_view(query), &Evidence::stalls}}} {
    for (const auto& entry : views_) add(*entry.first);
  }

  [[nodiscard]] std::string save() const override {
    std::vector<std::string> saved;
    saved.reserve(views_.size());
    for (const auto& entry : views_) saved.push_back(entry.first->save());
    return to_bytes(saved);
  }

  void merge(const std::string& saved) override {
    const auto parts = from_bytes<std::vector<std::string>>(saved);
    for (size_t i = 0; i < views_.size(); ++i) views_.at(i).first->merge(parts.at(i));
  }

  void finish(const Totals& totals, Report& report) override {
    Evidence evidence;
    for (const auto& [view, member] : views_) view->finish(totals, evidence.*member);
    report.table = make_findings(evidence, totals, report);
    if (report.table.rows.empty())
      report.warnings.emplace_back("No module or operator was recorded.");
    evidence.modules.table.title = "Modules";
    evidence.ops.table.title = "Operators";
    if (totals.has_devices) evidence.ops.table.sort_by("device");
    report.excerpts.push_back(excerpt(evidence.modules.table, "modules",
                                      totals.has_devices ? "device" : "total", kModuleRows));
    report.excerpts.push_back(
        excerpt(evidence.ops.table, "ops", totals.has_devices ? "device" : "self", kOperatorRows));
  }

 private:
  std::array<std::pair<std::unique_ptr<MergingView>, Report Evidence::*>, 6> views_;
};

}  // namespace

std::unique_ptr<MergingView> make_summary_view(const Query& query) {
  return std::make_unique<SummaryView>(query);
}

}  // namespace opscope::views
