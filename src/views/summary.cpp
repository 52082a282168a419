#include "views/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "views/compiles.h"
#include "views/findings.h"
#include "views/memory.h"
#include "views/modules.h"
#include "views/ops.h"
#include "views/parts.h"
#include "views/ranks.h"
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

/// The ranks view keeps every step. This shows it only ranks, and only their first steps.
class EarlyRanks : public MergingView {
 public:
  void begin_process(const Process& process) override {
    steps_left_ = process.rank ? kStepsLinedUp : 0;
    if (process.rank) ranks_->begin_process(process);
  }
  void on_span(const Event& span) override {
    if (steps_left_ != 0) ranks_->on_span(span);
  }
  void on_slice(const Event& slice) override {
    if (steps_left_ != 0) ranks_->on_slice(slice);
  }
  void on_work(const Event& work) override {
    if (steps_left_ != 0) ranks_->on_work(work);
  }
  void on_step(const Event& step) override {
    if (steps_left_ == 0) return;
    --steps_left_;
    ranks_->on_step(step);
  }
  void end_process(const Process& process) override {
    if (process.rank) ranks_->end_process(process);
  }

  [[nodiscard]] std::string save() const override { return ranks_->save(); }
  void merge(const std::string& saved) override { ranks_->merge(saved); }
  void finish(const Totals& totals, Report& report) override { ranks_->finish(totals, report); }

 private:
  static constexpr size_t kStepsLinedUp = 500;

  std::unique_ptr<MergingView> ranks_ = make_ranks_view({});
  size_t steps_left_ = 0;
};

class SummaryView : public BroadcastHandlers<MergingView> {
 public:
  explicit SummaryView(const Query& query)
      : views_{{{make_modules_view(query), &Evidence::modules},
                {make_ops_view(query), &Evidence::ops},
                {make_slow_steps_view(), &Evidence::slow_steps},
                {make_compiles_view(query), &Evidence::compiles},
                {make_memory_view(query), &Evidence::memory},
                {make_stalls_view(query), &Evidence::stalls},
                {std::make_unique<EarlyRanks>(), &Evidence::ranks}}} {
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
  std::array<std::pair<std::unique_ptr<MergingView>, Report Evidence::*>, 7> views_;
};

}  // namespace

std::unique_ptr<MergingView> make_summary_view(const Query& query) {
  return std::make_unique<SummaryView>(query);
}

}  // namespace opscope::views
