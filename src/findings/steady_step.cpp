#include "findings/steady_step.h"

#include <fmt/format.h>

#include "analysis/module_folding.h"
#include "model/units.h"

namespace opscope::findings {

SteadyStep::SteadyStep(const analysis::Results& results) {
  const auto& steps = results.get<analysis::StepStats>();
  const auto& stalls = results.get<analysis::StallStats>();
  count = steps.steady_steps;
  ns = mean_ns(steps.steady.total_ns());
  on_gpu = stalls.work_count != 0;
  gpu_busy_ns = stalls.busy_share() * ns;
  gpu_wait_ns = stalls.wait_share() * ns;
}

double SteadyStep::shortening_ns(double host_ns, double device_ns) const {
  if (!on_gpu) return std::clamp(host_ns, 0.0, ns);
  const double busy_ns = std::clamp(device_ns, 0.0, gpu_busy_ns);
  if (gpu_busy_ns >= kGpuBoundShare * ns)
    return busy_ns + std::clamp(host_ns, 0.0, ns - gpu_busy_ns);
  return std::clamp(host_ns + std::min(busy_ns, gpu_wait_ns), 0.0, ns - gpu_busy_ns + busy_ns);
}

Remedy SteadyStep::remedy(const PatternTimes& removed, std::string estimate, std::string fix,
                          std::string source) const {
  if (count == 0) return {{}, {}, std::move(fix), std::move(source)};
  return {std::llround(shortening_ns(removed.host_ns, removed.device_ns)), std::move(estimate),
          std::move(fix), std::move(source)};
}

void SteadyStep::add_if_worthwhile(Finding finding, Remedy remedy, Findings& found,
                                   double least_share) const {
  finding.share = share(static_cast<double>(remedy.saving_ns.value_or(0)));
  finding.remedy = std::move(remedy);
  if (finding.share >= least_share) found.push_back(std::move(finding));
}

std::string SteadyStep::describe(const PatternTimes& times) const {
  const bool is_device = shortening_ns(0, times.device_ns) > shortening_ns(times.host_ns);
  const double part_ns = is_device ? times.device_ns : times.host_ns;
  return fmt::format("{} a step{} ({})", format_ns(part_ns), is_device ? " on the GPU" : "",
                     format_share(share(part_ns)));
}

double cost_of_node_ns(const analysis::Overview& overview) {
  // The recorder timed a call on the job's machine. docs/benchmarks.md has the measurement.
  constexpr double kObservedCallsPerNode = 6.4;
  double ns = 0;
  for (const analysis::ProcessSummary& it : overview.processes) {
    ns = std::max(ns, kObservedCallsPerNode * it.process.call_cost_ns);
  }
  return ns;
}

PatternPlace place_of(const analysis::Results& results, Pattern pattern) {
  struct AlikeSites {
    double ns = 0;
    std::vector<std::string> modules;
    PatternPlace first;
    double source_ns = -1;  // Of the site whose line it has.
  };
  std::map<std::string, AlikeSites> groups;  // By their modules' labels without digits.
  for (const auto& [site, times] : results.get<analysis::PatternStats>().steady.sites) {
    if (site.pattern != pattern) continue;
    std::string key = site.module;
    std::erase_if(key, [](char letter) { return letter >= '0' && letter <= '9'; });
    AlikeSites& group = groups[key + " " + site.module_type];
    if (group.modules.empty()) group.first = {{}, site.module, site.module_type};
    const double site_ns = times.host_ns + times.device_ns;
    if (!site.source.empty() && site_ns > group.source_ns) {
      group.first.source = site.source;
      group.source_ns = site_ns;
    }
    if (group.modules.empty() || group.modules.back() != site.module)
      group.modules.push_back(site.module);
    group.ns += site_ns;
  }
  if (groups.empty()) return {};
  auto& [ns, modules, place, source_ns] =
      std::ranges::max_element(groups, {}, [](auto& it) { return it.second.ns; })->second;
  if (place.module.empty()) return place;
  const std::optional<std::string> folded = analysis::fold_paths(modules);
  place.words =
      fmt::format("{} in {}", groups.size() > 1 ? ", most of all" : "",
                  folded.value_or(fmt::format("{} and {}", place.module,
                                              count_of(modules.size() - 1, "other module"))));
  return place;
}

}  // namespace opscope::findings
