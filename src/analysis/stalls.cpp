#include "analysis/stalls.h"

#include "analysis/times.h"

namespace opscope::analysis {
namespace {

struct StallPeriod {
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = INT64_MIN;
  int64_t unknown_ns = 0;  // The first work has waited in its queue for so long.
  int64_t work_ns = 0;
  int64_t work_count = 0;
  std::map<uint32_t, BusyTime> devices;
  std::map<std::array<uint32_t, 5>, StallTimes> stalls;  // By the indices of a StallSite.

  void add_wait(const DeviceWait& wait, const Event& at) {
    stalls[{at.outermost, at.context, at.source, wait.call, static_cast<uint32_t>(wait.cause)}] +=
        {1, wait.end_ns - wait.start_ns};
  }

  void add_work(const Event& work, int64_t from_ns) {
    devices[work.work.device].add(from_ns, work.end_ns);
    start_ns = std::min(start_ns, from_ns);
    end_ns = std::max(end_ns, work.end_ns);
    work_ns += work.duration_ns();
    ++work_count;
  }
};

class StallAnalysis : public AnalysisOf<StallAnalysis, StallStats> {
 public:
  using AnalysisOf::AnalysisOf;

  [[nodiscard]] bool needs_thread_time() const override { return false; }

  void on_span(const Event& span) { add_wait(waits_.add_span(process(), span), span); }

  void on_work(const Event& work) {
    add_wait(waits_.add_work(process(), work), work);
    // Until then the device may have been running what was launched before the records begin.
    if (whole_.work_count == 0 && work.has_launch) {
      whole_.unknown_ns = std::max<int64_t>(0, work.start_ns - work.work.launch_end_ns);
    }
    whole_.add_work(work, work.start_ns);
    if (work.end_ns > later_.start_ns)
      later_.add_work(work, std::max(work.start_ns, later_.start_ns));
  }

  // What follows the last step and the last work may be the program's shutdown, and is left out.
  void on_step(const Event& step) {
    whole_.start_ns = std::min(whole_.start_ns, step.start_ns);
    if (!step.step_info.complete) return;
    whole_.end_ns = later_.end_ns = std::max(whole_.end_ns, step.end_ns);
    if (step.step != 0) {
      has_later_step_ = true;
      return;
    }
    later_.start_ns = step.end_ns;
    for (const auto& [device, busy] : whole_.devices) {
      later_.devices[device].add(step.end_ns, busy.until_ns);
    }
  }

  void finish(const ModuleTree& tree) override {
    const StallPeriod& period = has_later_step_ && later_.start_ns != INT64_MAX ? later_ : whole_;
    if (period.work_count == 0) return;
    result_.wall_ns = period.end_ns - period.start_ns - period.unknown_ns;
    result_.work_ns = period.work_ns;
    result_.work_count = period.work_count;
    for (const auto& [device, busy] : period.devices) {
      result_.busy_ns = std::max(result_.busy_ns, busy.total_ns);
    }
    for (const auto& [key, times] : period.stalls) {
      const auto [outermost, context, source, call, cause] = key;
      result_.stalls[{name_or_empty(outermost), tree.label(tree.node_of(context)),
                      name_or_empty(source), name_or_empty(call), static_cast<WaitCause>(cause)}] +=
          times;
      result_.wait_ns += times.total_ns;
    }
  }

 private:
  void add_wait(const std::optional<DeviceWait>& wait, const Event& at) {
    if (!wait) return;
    whole_.add_wait(*wait, at);
    if (wait->start_ns >= later_.start_ns) later_.add_wait(*wait, at);
  }

  DeviceWaitFinder waits_;
  StallPeriod whole_;
  StallPeriod later_;  // From the end of step 0, if there is one.
  bool has_later_step_ = false;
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
