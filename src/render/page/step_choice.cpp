#include "render/page/step_choice.h"

#include <fmt/format.h>

#include <numeric>

#include "model/units.h"
#include "views/views.h"

namespace opscope::render {
namespace {

constexpr size_t kSlowestSteps = 3;
constexpr size_t kMostStepRows = 6000;

/// Small, since there is one for each step.
struct StepCandidate {
  uint64_t step;
  int64_t wall_ns;
  int64_t excess_ns;  // Zero unless it is slow.
  uint32_t index;     // Among its process's.
  uint32_t process : 30;
  bool is_warmup : 1;
  bool is_drawn : 1;

  [[nodiscard]] std::pair<int64_t, int64_t> slowness() const { return {excess_ns, wall_ns}; }
};

/// In the order of the steps.
std::vector<StepCandidate> slowest_of_each_step(const analysis::StepStats& stats) {
  std::vector<StepCandidate> all;
  all.reserve(stats.steady_steps + stats.warmup_steps);
  for (uint32_t process = 0; process < stats.processes.size(); ++process) {
    for (uint32_t i = 0; i < stats.processes[process].kept.size(); ++i) {
      const analysis::StepTimes step = stats.processes[process].step(i);
      all.push_back({step.number, step.wall_ns, step.excess_ns, i, process, step.warmup, false});
    }
  }
  std::ranges::sort(all, [](const StepCandidate& a, const StepCandidate& b) {
    return std::pair(a.step, b.slowness()) < std::pair(b.step, a.slowness());
  });
  const auto is_same_step = [](const auto& a, const auto& b) { return a.step == b.step; };
  all.erase(std::unique(all.begin(), all.end(), is_same_step), all.end());
  return all;
}

/// Sets the typical and the wanted steps. Returns the positions of all, the most telling first.
std::vector<uint32_t> rank_steps(std::span<StepCandidate> all, StepChoice& choice) {
  std::vector<uint32_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](uint32_t i) { return std::pair(!all[i].is_warmup, all[i].wall_ns); });
  const size_t steady = std::ranges::count_if(all, [](auto& it) { return !it.is_warmup; });
  const auto want = [&](uint32_t i) {
    if (!all[i].is_drawn) choice.wanted.push_back(all[i].step);
    all[i].is_drawn = true;
  };
  want(order[steady / 2]);
  choice.typical = choice.wanted.front();
  for (size_t i = 0; i < std::min(steady, kSlowestSteps); ++i) want(order[i]);
  // The slowest of all may be in the warm-up, and the one that stands out most need not be slowest.
  want(std::ranges::max(order, {}, [&](uint32_t i) { return all[i].wall_ns; }));
  std::ranges::stable_sort(order, std::greater(), [&](uint32_t i) { return all[i].excess_ns; });
  want(order.front());
  return order;
}

}  // namespace

StepChoice choose_steps(const analysis::Results& results) {
  StepChoice choice{views::start_report(results)};
  choice.drawn.view = "steps";
  if (!views::start_steps(results, choice.drawn)) return choice;
  const auto& stats = results.get<analysis::StepStats>();
  std::vector<StepCandidate> all = slowest_of_each_step(stats);
  const std::vector<uint32_t> order = rank_steps(all, choice);
  const size_t run = (all.size() + kMostStepRows - 1) / kMostStepRows;
  for (size_t first = 0; first < all.size(); first += run) {
    const std::span part(&all[first], std::min(run, all.size() - first));
    std::ranges::max_element(part, {}, &StepCandidate::excess_ns)->is_drawn = true;
  }
  for (const uint32_t i : order) {
    if (all[i].is_drawn) choice.others.push_back(all[i].step);
  }
  views::Table& table = choice.drawn.table;
  for (const StepCandidate& it : all) {
    if (!it.is_drawn) continue;
    table.rows.push_back(
        views::step_row(results.overview(), stats.processes[it.process], it.index));
  }
  if (all.size() < stats.steady_steps + stats.warmup_steps) {
    table.notes.emplace_back("Each step is drawn as its slowest process had it.");
  }
  if (run > 1) {
    table.notes.push_back(fmt::format(
        "Of {} it draws one in {}: the worst outlier among those, or else the first. The figures "
        "are of them all.",
        count_of(all.size(), "step"), run));
  }
  return choice;
}

}  // namespace opscope::render
