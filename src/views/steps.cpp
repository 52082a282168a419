#include "views/steps.h"

#include <fmt/format.h>

#include <utility>

#include "model/module_tree.h"
#include "views/overview.h"
#include "views/parts.h"
#include "views/statistics.h"
#include "views/step_judge.h"
#include "views/units.h"

namespace opscope::views {
namespace {

constexpr size_t kMostStepsShown = 50;
constexpr std::array<const char*, kActivities> kPartHeadings = {
    "Data", "Forward", "Backward", "Optimizer", "GC", "Compile", "Other"};

/// Of the steps after the warm-up, and of the processes that feed them.
struct StepSums {
  std::vector<int64_t> walls_ns;
  ActivityTimes parts_ns = {};
  int64_t warmup_ns = 0;
  uint64_t warmup_steps = 0;
  uint64_t preempted_steps = 0;
  uint64_t workers = 0;
  int64_t worker_ns = 0;
  int64_t worker_busy_ns = 0;

  void add(const JudgedStep& step) {
    if (step.warmup) {
      warmup_ns += step.wall_ns;
      ++warmup_steps;
      return;
    }
    walls_ns.push_back(step.wall_ns);
    for (size_t i = 0; i < parts_ns.size(); ++i) parts_ns[i] += step.parts_ns[i];
    preempted_steps += step.only_preempted ? 1 : 0;
  }

  void add(const StepSums& other) {
    walls_ns.insert(walls_ns.end(), other.walls_ns.begin(), other.walls_ns.end());
    for (size_t i = 0; i < parts_ns.size(); ++i) parts_ns[i] += other.parts_ns[i];
    warmup_ns += other.warmup_ns;
    warmup_steps += other.warmup_steps;
    preempted_steps += other.preempted_steps;
    workers += other.workers;
    worker_ns += other.worker_ns;
    worker_busy_ns += other.worker_busy_ns;
  }

  void serialize(auto& archive) {
    archive(walls_ns, parts_ns, warmup_ns, warmup_steps, preempted_steps, workers, worker_ns,
            worker_busy_ns);
  }
};

struct StepsOfProcess {
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  std::vector<JudgedStep> steps;
  StepSums sums;

  void serialize(auto& archive) { archive(pid, rank, steps, sums); }
};

void explain_steps(const StepSums& sums, Report& report) {
  int64_t steady_ns = 0;
  for (const int64_t ns : sums.parts_ns) steady_ns += ns;
  const int64_t median_ns = median(sums.walls_ns);
  const int64_t p95_ns = quantile(sums.walls_ns, 0.95);
  const int64_t max_ns = quantile(sums.walls_ns, 1);
  const double worker_share = ratio(sums.worker_busy_ns, sums.worker_ns);
  report.facts = {{"median_ns", median_ns},
                  {"p95_ns", p95_ns},
                  {"p99_ns", quantile(sums.walls_ns, 0.99)},
                  {"max_ns", max_ns},
                  {"steady_ns", steady_ns},
                  {"warmup_ns", sums.warmup_ns},
                  {"workers", sums.workers},
                  {"worker_busy_share", known_if(sums.workers != 0, worker_share)}};
  std::vector<std::string> shares;
  for (size_t i = 0; i < kActivities; ++i) {
    const std::string_view word = activity_word(static_cast<Activity>(i));
    const double share = ratio(sums.parts_ns[i], steady_ns);
    report.facts.emplace_back(fmt::format("{}_share", word), share);
    if (share > 0) shares.push_back(fmt::format("{} {}", word, format_share(share)));
  }
  std::vector<std::string>& notes = report.table.notes;
  notes.push_back(fmt::format(
      "Median {}, 95th percentile {}, slowest {}, of {}{}.", format_ns(median_ns),
      format_ns(p95_ns), format_ns(max_ns), count_of(sums.walls_ns.size(), "step"),
      sums.warmup_steps == 0 ? ""
                             : fmt::format(" after {} of warm-up", format_ns(sums.warmup_ns))));
  notes.push_back(fmt::format("Their time: {}.", fmt::join(shares, ", ")));
  if (const int64_t data_ns = part_of(sums.parts_ns, Activity::kData)) {
    notes.push_back(fmt::format(
        "The loop waited for the DataLoader {} of the time{}.",
        format_share(ratio(data_ns, steady_ns)),
        sums.workers == 0
            ? ""
            : fmt::format(", and its workers were busy {} of theirs", format_share(worker_share))));
  }
  if (sums.preempted_steps != 0) {
    notes.push_back(fmt::format("{} took longer only because the machine ran something else.",
                                count_of(sums.preempted_steps, "step")));
  }
}

class StepsView : public BroadcastHandlers<ViewOfParts<StepsOfProcess>> {
 public:
  explicit StepsView(bool slow_only)
      : judge_([this, slow_only](JudgedStep step) {
          current_.sums.add(step);
          if (step.slow || !slow_only) current_.steps.push_back(std::move(step));
        }) {
    add(judge_);
  }

  void on_span(const Event& span) override {
    const bool is_fetch =
        span.kind == EventKind::kPhase && span.id == static_cast<uint32_t>(Phase::kDataFetch);
    if (!is_fetch) return;
    first_fetch_ns_ = std::min(first_fetch_ns_, span.start_ns);
    fetch_ns_ += span.duration_ns();
    last_ns_ = span.end_ns;
  }

  void on_step(const Event& step) override { last_ns_ = step.end_ns; }

  void end_process(const Process& process) override {
    judge_.end_process(process);
    StepsOfProcess part = std::exchange(current_, {});
    if (!takes_steps(process)) part = {};
    if (process.role == kDataWorkerRole && fetch_ns_ > 0) {
      part.sums.workers = 1;
      part.sums.worker_ns = last_ns_ - first_fetch_ns_;
      part.sums.worker_busy_ns = std::min(fetch_ns_, part.sums.worker_ns);
    }
    first_fetch_ns_ = INT64_MAX;
    fetch_ns_ = 0;
    part.pid = process.pid;
    part.rank = process.rank;
    const ModuleTree tree(process);
    for (JudgedStep& step : part.steps) {
      if (step.grown != kOutside) step.cause = tree.label(tree.node_of(step.grown));
    }
    parts_.push_back(std::move(part));
  }

  void finish(const Totals& totals, Report& report) override;

 private:
  StepJudge judge_;
  StepsOfProcess current_;
  int64_t first_fetch_ns_ = INT64_MAX;
  int64_t fetch_ns_ = 0;
  int64_t last_ns_ = 0;
};

Row step_row(const JudgedStep& step, const StepsOfProcess& process, const Totals& totals) {
  Row row{{step.number, cell_of(process.rank), process.pid, step.wall_ns}};
  row.cells.insert(row.cells.end(), step.parts_ns.begin(), step.parts_ns.end());
  row.cells.insert(row.cells.end(), {step.device_ns, known_if(totals.has_memory, step.peak_bytes),
                                     step.preempted_ns, step.slow ? step.excess_ns : 0, step.warmup,
                                     step.slow, step.cause, step.inputs});
  row.label = fmt::format("{}{}", step.number, step.warmup ? " (warm-up)" : "");
  if (step.cause == "shape") row.details = {"inputs: " + step.inputs};
  return row;
}

void StepsView::finish(const Totals& totals, Report& report) {
  StepSums sums;
  ActivityTimes all_ns = {};
  size_t processes = 0;
  size_t steps = 0;
  for (const StepsOfProcess& part : parts_) {
    sums.add(part.sums);
    processes += part.steps.empty() ? 0 : 1;
    steps += part.steps.size();
    for (const JudgedStep& step : part.steps) {
      for (size_t i = 0; i < all_ns.size(); ++i) all_ns[i] += step.parts_ns[i];
    }
  }
  const bool has_ranks =
      std::any_of(parts_.begin(), parts_.end(), [](auto& it) { return it.rank; });
  Table& table = report.table;
  table.columns = {{"step", "Step"},
                   {"rank", processes > 1 && has_ranks ? "Rank" : "", Unit::kCount},
                   {"pid", processes > 1 && !has_ranks ? "Pid" : ""},
                   {"wall_ns", "Wall", Unit::kNs}};
  for (size_t i = 0; i < kActivities; ++i) {
    const std::string_view word = activity_word(static_cast<Activity>(i));
    table.columns.push_back({fmt::format("{}_ns", word), all_ns[i] != 0 ? kPartHeadings[i] : "",
                             Unit::kNs, i < 3 ? 1 : 2});
  }
  table.columns.insert(table.columns.end(),
                       {{"device_ns", totals.has_devices ? "GPU" : "", Unit::kNs, 1},
                        {"peak_bytes", totals.has_memory ? "Peak" : "", Unit::kBytes, 3},
                        {"preempted_ns", "", Unit::kNs},
                        {"excess_ns", "", Unit::kNs},
                        {"warmup"},
                        {"slow"},
                        {"cause", "Slow because of"},
                        {"inputs"}});
  if (sums.walls_ns.empty()) {
    report.warnings.emplace_back(
        totals.is_imported
            ? "This trace holds no whole step: call the profiler's step() in the loop."
            : "No whole step was recorded. A step ends when optimizer.step() returns, or at "
              "run.step().");
    return;
  }
  for (const StepsOfProcess& part : parts_) {
    for (const JudgedStep& step : part.steps) {
      Row& row = table.rows.emplace_back(step_row(step, part, totals));
      row.is_routine =
          steps > kMostStepsShown && !step.slow && !step.warmup &&
          &step < part.steps.data() + std::max<ptrdiff_t>(0, std::ssize(part.steps) - 5);
    }
  }
  explain_steps(sums, report);
  if (steps > kMostStepsShown) {
    table.notes.emplace_back(
        "Shown are the warm-up, the slow steps and the last five. See others with --steps A:B, or "
        "all with --format csv.");
  }
}

}  // namespace

std::unique_ptr<MergingView> make_steps_view(const Query& /*query*/) {
  return std::make_unique<StepsView>(false);
}

std::unique_ptr<MergingView> make_slow_steps_view() { return std::make_unique<StepsView>(true); }

}  // namespace opscope::views
