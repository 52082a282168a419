#include "analysis/mean_profile.h"

#include <map>

namespace opscope::analysis {
namespace {

void add_weighted(ProfileTimes& mean, const ProfileTimes& one, double weight) {
  add_weighted(mean.total, one.total, weight);
  add_weighted(mean.own, one.own, weight);
  add_weighted(mean.device, one.device, weight);
  mean.calls += one.calls * weight;
}

/// A module may change its type.
TypicalStep mean_step(std::span<const StepProfile* const> profiles, Statistic statistic) {
  TypicalStep mean;
  const double weight = 1 / static_cast<double>(profiles.size());
  std::map<CodeRegion, size_t> regions;
  std::map<std::string, ProfileTimes> operators;
  for (const StepProfile* profile : profiles) {
    const TypicalStep& step = profile->by(statistic);
    add_weighted(mean.wall, step.wall, weight);
    std::vector<size_t> positions;
    for (const auto& [region, parent, times] : step.regions) {
      const auto [found, is_new] =
          regions.try_emplace({region.kind, region.root, region.path}, regions.size());
      if (is_new) mean.regions.push_back({region, parent == kNoNode ? kNoNode : positions[parent]});
      add_weighted(mean.regions[positions.emplace_back(found->second)].times, times, weight);
    }
    for (const auto& [name, times] : step.operators) add_weighted(operators[name], times, weight);
  }
  mean.operators.assign(operators.begin(), operators.end());
  return mean;
}

/// The mean of the processes that have steps of a kind.
StepProfile mean_profile(std::span<const StepProfile* const> profiles) {
  const StepProfile& first = *profiles.front();
  StepProfile mean{first.kind,
                   first.window,
                   0,
                   0,
                   first.has_operators,
                   {0, 0, first.conditions.torch_threads, first.conditions.inputs}};
  const double weight = 1 / static_cast<double>(profiles.size());
  for (const StepProfile* profile : profiles) {
    if (profile->window.pid == first.window.pid && profile->window.rank == first.window.rank) {
      mean.steps += profile->steps;
      mean.all_steps += profile->all_steps;
    }
    mean.conditions.calibration_ns += profile->conditions.calibration_ns * weight;
    mean.conditions.preempted_share += profile->conditions.preempted_share * weight;
    mean.conditions.waited_share += profile->conditions.waited_share * weight;
    if (const std::optional<StepPaging>& paging = profile->conditions.paging) {
      if (!mean.conditions.paging) mean.conditions.paging.emplace();
      mean.conditions.paging->add_weighted(*paging, weight);
    }
  }
  for (const Statistic statistic : kStatistics) mean.by(statistic) = mean_step(profiles, statistic);
  return mean;
}

}  // namespace

void add_weighted(MedianTime& mean, const MedianTime& one, double weight) {
  mean.median_ns += one.median_ns * weight;
  mean.error_ns += one.error_ns * weight;
  mean.recorder_ns += one.recorder_ns * weight;
  mean.paging_ns += one.paging_ns * weight;
}

std::vector<StepProfile> mean_of_each_kind(const StepProfiles& side) {
  std::map<std::string, std::vector<const StepProfile*>> by_kind;
  for (const StepProfile& profile : side.profiles) by_kind[profile.kind].push_back(&profile);
  std::vector<StepProfile> means;
  means.reserve(by_kind.size());
  for (const auto& entry : by_kind) means.push_back(mean_profile(entry.second));
  std::ranges::stable_sort(means, std::greater(), &StepProfile::all_steps);
  return means;
}

}  // namespace opscope::analysis
