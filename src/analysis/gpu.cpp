#include "analysis/gpu.h"

#include "analysis/kernel_names.h"

namespace opscope::analysis {
namespace {

class GpuAnalysis : public AnalysisOf<GpuAnalysis, GpuStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (process().has_devices && span.is_call()) gaps_.add_call_or_slice(span);
  }

  void on_slice(const Event& slice) {
    if (process().has_devices) gaps_.add_call_or_slice(slice);
  }

  void on_work(const Event& work) {
    DeviceTimes& times = devices_[work.work.device];
    if (times.events++ == 0) {
      times.start_ns = work.start_ns;
    } else if (work.start_ns > times.busy.until_ns) {
      gaps_.add_gap(times.busy.until_ns, work);
    }
    times.busy.add(work);
    if (work.kind == EventKind::kKernel) {
      times.kernels.add(work);
      (communication_.of(process(), work.id) ? times.communication : times.compute).add(work);
    } else {
      times.transfers.add(work);
    }
    int64_t idle_since_ns = INT64_MAX;
    for (const auto& entry : devices_) {
      idle_since_ns = std::min(idle_since_ns, entry.second.busy.until_ns);
    }
    gaps_.forget_until(idle_since_ns);
  }

  void finish(const ModuleTree& tree) override {
    if (devices_.empty()) return;
    for (auto& [device, times] : devices_) times.gaps = gaps_.longest(device, process(), tree);
    result_.processes.push_back({process().window(), process().file, std::move(devices_)});
  }

 private:
  std::map<uint32_t, DeviceTimes> devices_;
  IdleGapTracker gaps_;
  NameClassifier<bool> communication_{is_communication_kernel};
};

/// As if it began where the windows before it end.
void add_devices_of_window(ProcessDevices& process, ProcessDevices& later) {
  for (auto& [device, more] : later.devices) {
    const auto [found, is_new] = process.devices.try_emplace(device, more);
    if (is_new) continue;
    DeviceTimes& times = found->second;
    const int64_t shift_ns = times.busy.until_ns - more.start_ns;
    times.events += more.events;
    times.busy.until_ns = more.busy.until_ns + shift_ns;
    for (const auto part : {&DeviceTimes::busy, &DeviceTimes::kernels, &DeviceTimes::compute,
                            &DeviceTimes::communication, &DeviceTimes::transfers}) {
      (times.*part).total_ns += (more.*part).total_ns;
    }
    for (IdleGap& gap : more.gaps) gap.start_ns += shift_ns;
    append(times.gaps, more.gaps);
    std::ranges::stable_sort(times.gaps, std::greater(), &IdleGap::duration_ns);
    times.gaps.resize(std::min(times.gaps.size(), kGapsKept));
  }
}

}  // namespace

void GpuStats::finalize(const ReportOptions& /*options*/) {
  join_windows(processes, &ProcessDevices::window, add_devices_of_window);
  std::ranges::stable_sort(processes, {}, [](auto& it) { return it.window.rank; });
}

std::unique_ptr<Analysis> make_analysis(GpuStats& result, const ReportOptions& options) {
  return std::make_unique<GpuAnalysis>(result, options);
}

}  // namespace opscope::analysis
