#include "analysis/cpu_usage.h"

#include "model/open_steps.h"

namespace opscope::analysis {
namespace {

class CpuUsageAnalysis : public AnalysisOf<CpuUsageAnalysis, CpuUsageStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_cpu_usage(const Event& event) {
    const Event::CpuUsage& usage = event.cpu_usage;
    CpuTimes& times = event.step == 0 ? own_.start_up : own_.later;
    times.measured_ns += event.duration_ns();
    times.cpu_ns += usage.cpu_ns;
    times.queued_ns += usage.queued_ns;
    times.longest_queued_ns += std::min(usage.longest_queued_ns, event.duration_ns());
    times.throttled_ns += usage.throttled_ns;
    times.cores = std::max(times.cores, usage.cores);
    times.quota_millicores = usage.quota_millicores;
  }

  void on_step(const Event& step) {
    (step.step == 0 ? start_up_ : later_).add(step);
    if (step.step == 0 || !step.step_info.complete || !process().takes_steps()) return;
    own_.has_steps = true;
    // Requests overlap, so their waits do not add up.
    if (!step.step_info.is_request) {
      own_.later.preempted_ns += std::min(step.step_info.preempted_ns, step.duration_ns());
    }
  }

  void finish(const ModuleTree& /*tree*/) override {
    own_.host = process().host;
    own_.takes_steps = process().takes_steps();
    own_.start_up.wall_ns = start_up_.total_ns(process());
    own_.later.wall_ns = later_.total_ns(process());
    result_.processes.push_back(std::move(own_));
  }

 private:
  ProcessCpuUsage own_;
  WallTime start_up_;
  WallTime later_;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(CpuUsageStats& result, const ReportOptions& options) {
  return std::make_unique<CpuUsageAnalysis>(result, options);
}

}  // namespace opscope::analysis
