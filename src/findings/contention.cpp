// The job waits for cores, which makes whatever it runs meanwhile look slow.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

using analysis::CpuTimes;
using analysis::ProcessCpuUsage;
using analysis::ratio;

/// What all the job's processes on one host used together.
struct HostUsage {
  double used_cores = 0;
  double wanted_cores = 0;
  uint64_t busy_processes = 0;
};

struct ContentionCause {
  std::string subject;
  std::string text;
  std::string advice;
};

ContentionCause find_contention_cause(const CpuTimes& times, const HostUsage& host) {
  if (times.quota_millicores != 0 && 2 * times.throttled_ns >= times.waited_ns()) {
    return {"quota",
            fmt::format(", because it used up its cgroup's CPU quota of {:g} cores",
                        times.quota_millicores / 1000.0),
            "Raise the container's CPU limit, or use no more threads and workers than it allows "
            "(OMP_NUM_THREADS, num_workers)."};
  }
  if (times.cores == 0) {
    return {"", "", "Stop what else runs on these cores, or use fewer threads and workers."};
  }
  if (host.used_cores >= 0.75 * times.cores && host.wanted_cores >= 1.1 * times.cores) {
    return {
        "threads",
        fmt::format(", because it runs more threads than it has cores: those of {} wanted {:.1f} "
                    "cores, and there are {}",
                    count_of(host.busy_processes, "process"), host.wanted_cores, times.cores),
        "Lower the threads of each process (OMP_NUM_THREADS, torch.set_num_threads) or "
        "num_workers, until threads times processes fit the cores."};
  }
  return {"other processes",
          fmt::format(", because other processes were using the machine: it got {:.1f} of its {}",
                      host.used_cores, count_of(times.cores, "core")),
          "Stop those, or give the job cores of its own, and record again."};
}

}  // namespace

void find_contention(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.2;
  constexpr int64_t kLeastNs = 100'000'000;
  const auto& processes = results.get<analysis::CpuUsageStats>().processes;
  const bool has_steps = std::ranges::any_of(processes, &ProcessCpuUsage::has_steps);
  const auto times_of = has_steps ? &ProcessCpuUsage::later : &ProcessCpuUsage::start_up;
  const auto share_of = [&](const ProcessCpuUsage& it) {
    const CpuTimes& times = it.*times_of;
    const bool counts =
        (has_steps ? it.has_steps : it.takes_steps) && times.waited_ns() >= kLeastNs;
    return counts ? ratio(times.waited_ns(), times.wall_ns) : 0;
  };
  const auto worst = std::ranges::max_element(processes, {}, share_of);
  if (worst == processes.end() || share_of(*worst) < kLeastShare) return;
  const CpuTimes& times = (*worst).*times_of;
  HostUsage host;
  for (const ProcessCpuUsage& process : processes) {
    if (process.host != worst->host) continue;
    const CpuTimes& own = process.*times_of;
    const int64_t measured_ns = std::max(own.measured_ns, times.measured_ns);
    const double wanted_cores = ratio(own.cpu_ns + own.queued_ns, measured_ns);
    host.used_cores += ratio(own.cpu_ns, measured_ns);
    host.wanted_cores += wanted_cores;
    host.busy_processes += wanted_cores >= 0.05 ? 1 : 0;
  }
  const auto [subject, cause, advice] = find_contention_cause(times, host);
  found.push_back(
      {"contention",
       fmt::format("The job waited for a core {} of the time{}. That inflates the times "
                   "of modules and operators, and unevenly.",
                   format_share(share_of(*worst)), cause),
       share_of(*worst), advice, "steps", subject});
  const SteadyStep step(results);
  // With too many threads of its own, the job would still have their work to do.
  if (subject == "threads") {
    found.back().remedy.fix = fmt::format(
        "torch.set_num_threads({})",
        std::max<uint64_t>(1, times.cores / std::max<uint64_t>(1, host.busy_processes)));
  } else {
    found.back().remedy = step.remedy({0, share_of(*worst) * step.ns}, "the wait for a core");
  }
}

}  // namespace opscope::findings
