#include "render/page/step_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "views/units.h"

namespace opscope::render {
namespace {

constexpr size_t kSlowestSteps = 3;
constexpr size_t kMostStepRows = 6000;

struct StepRow {
  uint64_t step = 0;
  double wall_ns = 0;
  double excess_ns = 0;  // Zero unless it is slow.
  bool is_warmup = false;
  views::Row* row = nullptr;

  [[nodiscard]] std::pair<double, double> slowness() const { return {excess_ns, wall_ns}; }
};

/// In the order of the steps.
std::vector<StepRow> slowest_of_each_step(views::Table& table) {
  const size_t step = table.column_index("step");
  const size_t wall = table.column_index("wall_ns");
  const size_t excess = table.column_index("excess_ns");
  const size_t warmup = table.column_index("warmup");
  std::vector<StepRow> all;
  for (views::Row& row : table.rows) {
    all.push_back({static_cast<uint64_t>(row.cells[step].number()), row.cells[wall].number(),
                   row.cells[excess].number(), row.cells[warmup].number() != 0, &row});
  }
  std::ranges::sort(all, [](const StepRow& a, const StepRow& b) {
    return std::pair(a.step, b.slowness()) < std::pair(b.step, a.slowness());
  });
  all.erase(std::unique(all.begin(), all.end(), [](auto& a, auto& b) { return a.step == b.step; }),
            all.end());
  return all;
}

StepChoice rank_steps(std::vector<StepRow> steps) {
  StepChoice choice;
  std::ranges::sort(steps, std::greater(),
                    [](const StepRow& it) { return std::pair(!it.is_warmup, it.wall_ns); });
  const size_t steady = std::ranges::count(steps, false, &StepRow::is_warmup);
  choice.typical = steps[steady / 2].step;
  choice.wanted = {*choice.typical};
  const auto want = [&](uint64_t step) {
    if (std::ranges::count(choice.wanted, step) == 0) choice.wanted.push_back(step);
  };
  for (size_t i = 0; i < std::min(steady, kSlowestSteps); ++i) want(steps[i].step);
  // The slowest of all may be in the warm-up, and the one that stands out most need not be slowest.
  want(std::ranges::max(steps, std::less(), &StepRow::wall_ns).step);
  std::ranges::stable_sort(steps, std::greater(), &StepRow::excess_ns);
  want(steps.front().step);
  for (const StepRow& step : steps) choice.others.push_back(step.step);
  return choice;
}

}  // namespace

StepChoice choose_steps(views::Table& steps) {
  if (steps.rows.empty()) return {};
  const std::vector<StepRow> all = slowest_of_each_step(steps);
  StepChoice choice = rank_steps(all);
  // The view's last note is about the rows that text leaves out.
  std::erase_if(steps.notes, [](const std::string& note) { return note.starts_with("Shown are"); });
  if (all.size() < steps.rows.size()) {
    steps.notes.emplace_back("Each step is drawn as its slowest process had it.");
  }
  const size_t run = (all.size() + kMostStepRows - 1) / kMostStepRows;
  std::vector<views::Row> kept;
  std::set<uint64_t> drawn;
  for (size_t first = 0; first < all.size(); first += run) {
    const std::span<const StepRow> part(&all[first], std::min(run, all.size() - first));
    const StepRow* worst = &*std::ranges::max_element(part, std::less(), &StepRow::excess_ns);
    for (const StepRow& it : part) {
      if (&it != worst && std::ranges::count(choice.wanted, it.step) == 0) continue;
      kept.push_back(std::move(*it.row));
      drawn.insert(it.step);
    }
  }
  steps.rows = std::move(kept);
  std::erase_if(choice.others, [&](uint64_t step) { return !drawn.contains(step); });
  if (run > 1) {
    steps.notes.push_back(fmt::format(
        "Of {} it draws one in {}: the worst outlier among those, or else the first. The figures "
        "are of them all.",
        views::count_of(all.size(), "step"), run));
  }
  return choice;
}

}  // namespace opscope::render
