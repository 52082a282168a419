#include "analysis/contention.h"

#include "analysis/statistics.h"

namespace opscope::analysis {

Contention Contention::of(const CpuUsageStats& stats) {
  constexpr int64_t kLeastNs = 100'000'000;
  const auto& processes = stats.processes;
  const bool has_steps = std::ranges::any_of(processes, &ProcessCpuUsage::has_steps);
  const auto times_of = has_steps ? &ProcessCpuUsage::later : &ProcessCpuUsage::start_up;
  const auto share_of = [&](const ProcessCpuUsage& it) {
    const CpuTimes& times = it.*times_of;
    const bool counts =
        (has_steps ? it.has_steps : it.takes_steps) && times.waited_ns() >= kLeastNs;
    return counts ? ratio(times.waited_ns(), times.wall_ns) : 0;
  };
  const auto worst = std::ranges::max_element(processes, {}, share_of);
  if (worst == processes.end() || share_of(*worst) == 0) return {};
  Contention found{share_of(*worst), (*worst).*times_of};
  for (const ProcessCpuUsage& process : processes) {
    if (process.host != worst->host) continue;
    const CpuTimes& own = process.*times_of;
    const int64_t measured_ns = std::max(own.measured_ns, found.times.measured_ns);
    const double wanted_cores = ratio(own.cpu_ns + own.queued_ns, measured_ns);
    found.used_cores += ratio(own.cpu_ns, measured_ns);
    found.wanted_cores += wanted_cores;
    found.busy_processes += wanted_cores >= 0.05 ? 1 : 0;
  }
  return found;
}

ContentionCause Contention::cause() const {
  if (times.quota_millicores != 0 && 2 * times.throttled_ns >= times.waited_ns()) {
    return ContentionCause::kQuota;
  }
  if (times.cores == 0) return ContentionCause::kUnknown;
  return used_cores >= 0.75 * times.cores && wanted_cores >= 1.1 * times.cores
             ? ContentionCause::kOwnThreads
             : ContentionCause::kOtherProcesses;
}

}  // namespace opscope::analysis
