#include "analysis/stalls.h"

#include <utility>

#include "analysis/times.h"

namespace opscope::analysis {
namespace {

/// Step 0, or all that follows it.
struct StallPeriod {
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = INT64_MIN;
  bool has_step = false;
  int64_t work_ns = 0;
  int64_t work_count = 0;
  std::map<uint32_t, BusyTime> devices = {};
  std::map<std::array<uint32_t, 4>, StallTimes> stalls = {};  // By the indices of a StallSite.
};

class StallAnalysis : public AnalysisOf<StallAnalysis, StallStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.kind != EventKind::kRuntime || !waiting_.matches(process(), span.id)) return;
    current_.stalls[{span.outermost, span.context, span.source, span.id}] +=
        {1, span.duration_ns()};
  }

  void on_work(const Event& work) {
    current_.devices[work.work.device].add(work);
    current_.end_ns = std::max(current_.end_ns, work.end_ns);
    current_.work_ns += work.duration_ns();
    ++current_.work_count;
  }

  // What follows the last step and the last work may be the program's shutdown, and is left out.
  void on_step(const Event& step) {
    current_.start_ns = std::min(current_.start_ns, step.start_ns);
    if (!step.step_info.complete) return;
    current_.end_ns = std::max(current_.end_ns, step.end_ns);
    current_.has_step = true;
    if (step.step != 0) return;
    first_step_ = std::exchange(current_, {.start_ns = step.end_ns});
    for (const auto& [device, busy] : first_step_.devices) {
      current_.devices[device] = {std::max<int64_t>(0, busy.until_ns - step.end_ns), busy.until_ns};
    }
  }

  void finish(const ModuleTree& tree) override {
    const StallPeriod& period = current_.has_step || !first_step_.has_step ? current_ : first_step_;
    if (period.work_count == 0) return;
    result_.wall_ns = period.end_ns - std::min(period.start_ns, period.end_ns);
    result_.work_ns = period.work_ns;
    result_.work_count = period.work_count;
    for (const auto& [device, busy] : period.devices) {
      result_.busy_ns = std::max(result_.busy_ns, std::min(busy.total_ns, result_.wall_ns));
    }
    for (const auto& [key, times] : period.stalls) {
      const auto [outermost, context, source, call] = key;
      result_.stalls[{name_or_empty(outermost), tree.label(tree.node_of(context)),
                      name_or_empty(source), name_or_empty(call)}] += times;
      result_.wait_ns += times.total_ns;
    }
  }

 private:
  NameFilter waiting_{waits_for_device};
  StallPeriod current_;
  StallPeriod first_step_;
};

}  // namespace

void StallStats::merge(StallStats&& later) {
  wall_ns += later.wall_ns;
  busy_ns += later.busy_ns;
  wait_ns += later.wait_ns;
  work_ns += later.work_ns;
  work_count += later.work_count;
  add_by_key(stalls, later.stalls);
}

std::unique_ptr<Analysis> make_analysis(StallStats& result, const ReportOptions& options) {
  return std::make_unique<StallAnalysis>(result, options);
}

}  // namespace opscope::analysis
