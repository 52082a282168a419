// The job waits for cores, which makes whatever it runs meanwhile look slow.
#include "analysis/contention.h"

#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

using analysis::Contention;
using analysis::ContentionCause;

struct CauseText {
  std::string subject;
  std::string text;
  std::string advice;
};

CauseText describe_cause(const Contention& it) {
  switch (it.cause()) {
    case ContentionCause::kQuota:
      return {"quota",
              fmt::format(", because it used up its cgroup's CPU quota of {:g} cores",
                          it.times.quota_millicores / 1000.0),
              "Raise the container's CPU limit, or use no more threads and workers than it allows "
              "(OMP_NUM_THREADS, num_workers)."};
    case ContentionCause::kOwnThreads:
      return {
          "threads",
          fmt::format(", because it runs more threads than it has cores: those of {} wanted {:.1f} "
                      "cores, and there are {}",
                      count_of(it.busy_processes, "process"), it.wanted_cores, it.times.cores),
          "Lower the threads of each process (OMP_NUM_THREADS, torch.set_num_threads) or "
          "num_workers, until threads times processes fit the cores."};
    case ContentionCause::kOtherProcesses:
      return {
          "other processes",
          fmt::format(", because other processes were using the machine: it got {:.1f} of its {}",
                      it.used_cores, count_of(it.times.cores, "core")),
          "Stop those, or give the job cores of its own, and record again."};
    case ContentionCause::kUnknown:
      break;
  }
  return {"", "", "Stop what else runs on these cores, or use fewer threads and workers."};
}

}  // namespace

void find_contention(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.2;
  const auto contention = Contention::of(results.get<analysis::CpuUsageStats>());
  if (contention.share < kLeastShare) return;
  const auto [subject, cause, advice] = describe_cause(contention);
  found.push_back(
      {"contention",
       fmt::format("The job waited for a core {} of the time{}. That inflates the times "
                   "of modules and operators, and unevenly.",
                   format_share(contention.share), cause),
       contention.share, advice, "steps", subject});
  const SteadyStep step(results);
  // With too many threads of its own, the job would still have their work to do.
  if (contention.cause() == ContentionCause::kOwnThreads) {
    const uint64_t processes = std::max<uint64_t>(1, contention.busy_processes);
    found.back().remedy.fix = fmt::format(
        "torch.set_num_threads({})", std::max<uint64_t>(1, contention.times.cores / processes));
  } else {
    found.back().remedy = step.remedy({0, contention.share * step.ns}, "the wait for a core");
  }
}

}  // namespace opscope::findings
