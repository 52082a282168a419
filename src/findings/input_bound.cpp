// The loop waits for its DataLoader.
#include <fmt/format.h>

#include "findings/sentences.h"
#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

// For the loop to take a batch from a worker. docs/findings.md has the measurement.
constexpr double kHandOverNs = 700'000;
constexpr double kMostWorkers = 16;

struct LoaderRemedy {
  std::string advice;
  Remedy remedy = {};
};

/// However the work is spread, a step takes the CPU time of the host's processes over its cores.
double least_step_ns(const analysis::Results& results, const SteadyStep& step, double loading_ns,
                     double rest_ns) {
  const auto& processes = results.get<analysis::CpuUsageStats>().processes;
  const auto loop = std::ranges::find_if(processes, &analysis::ProcessCpuUsage::has_steps);
  if (loop == processes.end() || loop->later.cores == 0) return 0;
  double used_cores = 0;
  double loops = 0;
  for (const analysis::ProcessCpuUsage& it : processes) {
    if (it.host != loop->host) continue;
    used_cores +=
        analysis::ratio(it.later.cpu_ns, std::max(it.later.measured_ns, loop->later.measured_ns));
    loops += it.has_steps ? 1 : 0;
  }
  const double quota = loop->later.quota_millicores / 1000.0;
  const double cores = quota != 0 ? std::min<double>(quota, loop->later.cores) : loop->later.cores;
  // Threads that spin while they wait need no core.
  const auto threads =
      static_cast<double>(results.overview().main_settings("torch").number("threads"));
  return std::min(used_cores * step.ns, loops * (loading_ns + rest_ns * std::max(1.0, threads))) /
         cores;
}

LoaderRemedy more_workers(const analysis::Results& results, const SteadyStep& step,
                          const Settings& loader) {
  const auto& steps = results.get<analysis::StepStats>();
  const auto workers =
      static_cast<double>(loader.values.empty() ? steps.workers : loader.number("num_workers"));
  const double wait_ns = step.mean_ns(steps.steady[Activity::kData]);
  if (steps.workers == 0 &&
      (workers != 0 || results.get<analysis::SteadyState>().operators.by_name.contains(
                           "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"))) {
    return {"Raise num_workers, or make a sample cheaper to load."};
  }
  if (workers != 0 && steps.worker_busy_share() <= 0.5) {
    return {"The workers are often idle: set persistent_workers=True, or raise prefetch_factor."};
  }
  const double loading_ns = workers == 0 ? wait_ns : steps.worker_busy_share() * workers * step.ns;
  const double rest_ns = std::max(step.ns - wait_ns + kHandOverNs, step.gpu_busy_ns);
  const double least_ns = std::max(rest_ns, least_step_ns(results, step, loading_ns, rest_ns));
  const double wanted = std::clamp(std::ceil(loading_ns / least_ns), workers + 1,
                                   std::max(kMostWorkers, 2 * workers));
  const double saving_ns = step.ns - std::max(least_ns, loading_ns / wanted);
  if (step.share(saving_ns) < kLeastSavingShare) {
    return {
        least_ns > rest_ns
            ? "Every core is busy, so more workers will not help: make a sample cheaper to load."
            : "A worker would cost more than it saves: slice whole batches out of one tensor."};
  }
  return {workers == 0
              ? "Give the DataLoader workers (num_workers), or make a sample cheaper to load."
              : "Raise num_workers, or make a sample cheaper to load.",
          step.remedy(
              {0, saving_ns},
              fmt::format("{} of loading a step then runs beside the loop{}", format_ns(loading_ns),
                          least_ns > rest_ns ? ", as far as there are cores" : ""),
              fmt::format("DataLoader(..., num_workers={})", wanted), loader.text("source"))};
}

/// An epoch's first batch must still be waited for.
LoaderRemedy persistent_workers(const analysis::Results& results, const SteadyStep& step,
                                const Settings& loader) {
  const auto& steps = results.get<analysis::StepStats>();
  if (loader.number("num_workers") == 0 || loader.is_on("persistent_workers")) return {};
  const PatternTimes restarts = results.get<analysis::PatternStats>()[Pattern::kLoaderRestarts];
  const double batch_ns = analysis::ratio(steps.worker_busy_ns, steps.worker_batches);
  // A fork also slows the loop's next work, which must copy each page that it writes to.
  const PatternTimes first = results.get<analysis::PatternStats>()[Pattern::kFirstStepsOfEpochs];
  const double usual_ns = analysis::ratio(step.ns - first.host_ns, 1 - first.calls);
  const double excess_ns = first.calls < 1 ? first.host_ns - first.calls * usual_ns : 0;
  return {"The workers start anew in every epoch: set persistent_workers=True.",
          step.remedy({0, std::max(restarts.host_ns, excess_ns) - restarts.calls * batch_ns},
                      "what it takes to stop and to start them",
                      "DataLoader(..., persistent_workers=True)", loader.text("source"))};
}

}  // namespace

std::string describe_workers(const analysis::StepStats& steps) {
  if (steps.workers == 0) return "";
  return fmt::format(", and its workers were busy {} of theirs",
                     format_share(steps.worker_busy_share()));
}

std::string describe_loading(const analysis::FunctionCauses& causes) {
  const bool has_workers = !causes.workers.chains.empty();
  const std::string functions = describe_functions(has_workers ? causes.workers : causes.data, 2);
  if (functions.empty()) return "";
  return fmt::format(" {} {}.", has_workers ? "While loading, the workers spend" : "Loading spends",
                     functions);
}

void find_input_bound(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.15;
  const auto& steps = results.get<analysis::StepStats>();
  const double share = steps.share(Activity::kData);
  // While the GPU stays busy, the wait is hidden behind its work.
  if (results.get<analysis::StallStats>().busy_share() >= kGpuBoundShare) return;
  const SteadyStep step(results);
  // Of several, that which shuffles is the one for training.
  const Settings loader = results.overview().main_settings("loader", "shuffles");
  LoaderRemedy best = more_workers(results, step, loader);
  // Waits for workers to start would pass for too few of them.
  if (LoaderRemedy other = persistent_workers(results, step, loader);
      2 * other.remedy.saving_ns.value_or(0) > best.remedy.saving_ns.value_or(0)) {
    best = std::move(other);
  }
  const double saving_share = step.share(static_cast<double>(best.remedy.saving_ns.value_or(0)));
  if (share < kLeastShare && saving_share < kLeastSavingShare) return;
  found.push_back({"data",
                   fmt::format("{} waited for data from the DataLoader {} of the time{}.{}",
                               share >= kLeastShare ? "The loop is input-bound: it" : "The loop",
                               format_share(share), describe_workers(steps),
                               describe_loading(results.get<analysis::FunctionStats>().steady(
                                   steps.first_steady_step))),
                   share, std::move(best.advice), "steps", "", share >= kLeastShare});
  found.back().remedy = std::move(best.remedy);
}

}  // namespace opscope::findings
