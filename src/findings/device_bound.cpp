// What limits a job on a GPU: the GPU itself, data, synchronisation or launches.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

using analysis::WaitCause;

// The GPU still has work when a launch into a full queue returns.
int64_t idling_wait_ns(const auto& stall) {
  return stall.first.cause == WaitCause::kFullQueue ? 0 : stall.second.total_ns;
}

double idling_wait_share(const analysis::StallStats& stats) {
  int64_t ns = 0;
  for (const auto& stall : stats.stalls) ns += idling_wait_ns(stall);
  return analysis::ratio(ns, stats.wall_ns);
}

std::string_view advice_for(const analysis::StallSite& site) {
  if (site.cause == WaitCause::kAllocation) {
    return "Keep the sizes of tensors steady, and do not call empty_cache() in a loop.";
  }
  return site.cause == WaitCause::kCopy && site.name != "aten::item" &&
                 site.name != "aten::is_nonzero"
             ? "Copy less often, and to and from pinned memory."
             : "Keep values on the GPU, and read them less often.";
}

std::string line_for(const analysis::StallSite& site) {
  if (site.cause == WaitCause::kAllocation) return "";
  if (site.name == "aten::item" || site.name == "aten::is_nonzero") {
    return "total += loss.detach()  # And total.item() once in many steps";
  }
  if (site.name != "aten::to" && site.name != "aten::copy_") return "";
  return site.cause == WaitCause::kCopy
             ? "target.copy_(source, non_blocking=True)  # With the CPU's tensor pinned"
             : "tensor.to(device, non_blocking=True)";
}

Finding sync_bound(const analysis::StallStats& stats, const SteadyStep& step,
                   const std::string& load, const std::string& options) {
  const auto& [site, times] =
      *std::ranges::max_element(stats.stalls, {}, [](auto& it) { return idling_wait_ns(it); });
  return {"sync_bound",
          fmt::format("The job is bound by synchronisation: {}, and idles after each wait for it. "
                      "The CPU waited longest in {}{}{}: {} in {}.",
                      load, site.name.empty() ? site.runtime_call : site.name,
                      site.module.empty() ? "" : " in module " + site.module,
                      site.source.empty() ? "" : " at " + site.source, format_ns(times.total_ns),
                      count_of(times.calls, "call")),
          1 - stats.busy_share(),
          fmt::format("{} See every wait with {}", advice_for(site), options),
          "stalls",
          site.name,
          true,
          {},
          step.remedy({0, step.gpu_wait_ns},
                      "the GPU's idle time, as far as the CPU has waited as long", line_for(site),
                      site.source)};
}

}  // namespace

void find_device_bound(const analysis::Results& results, Findings& found) {
  constexpr double kSyncBoundShare = 0.1;
  const auto& stats = results.get<analysis::StallStats>();
  if (stats.work_count == 0) return;
  const double busy = stats.busy_share();
  const std::string load = fmt::format("the GPU was busy {} of the time", format_share(busy));
  if (busy >= kGpuBoundShare) {
    found.push_back({"gpu_bound", fmt::format("The job is bound by the GPU: {}.", load), busy,
                     "Only less GPU work helps. See what it consists of with " +
                         view_options(results.options, "kernels"),
                     "kernels", "", false});
  } else if (Finding* data = find_kind(found, "data"); data && 2 * data->share >= 1 - busy) {
    data->text += fmt::format(" The job is bound by data: {}.", load);
  } else if (idling_wait_share(stats) >= kSyncBoundShare) {
    found.push_back(
        sync_bound(stats, SteadyStep(results), load, view_options(results.options, "stalls")));
  } else {
    found.push_back(
        {"launch_bound",
         fmt::format("The job is bound by launches: {}, in pieces of {} on average, and "
                     "waits for the CPU.",
                     load, format_ns(stats.mean_work_ns())),
         1 - busy,
         "Use larger batches, torch.compile or CUDA graphs. See what the CPU did meanwhile with " +
             view_options(results.options, "gpu"),
         "gpu"});
  }
}

}  // namespace opscope::findings
