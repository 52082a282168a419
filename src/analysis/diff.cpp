#include "analysis/diff.h"

#include <tuple>

#include "analysis/mean_profile.h"
#include "analysis/region_pairing.h"
#include "analysis/statistics.h"

namespace opscope::analysis {
namespace {

// A change is significant if it passes both of these, and kLeastChangeOfStep.
constexpr double kStandardErrors = 4;
constexpr double kShareOfEntry = 0.1;
// A change must also pass this share of the difference in what was taken out for the recorder.
constexpr double kRecorderUncertainty = 0.6;
// Even the fastest steps find the caches cold. Each percent of waits for a core raises
// kShareOfEntry and kLeastChangeOfStep by this many percent of themselves.
constexpr double kWaitUncertainty = 5;
// The typical change is told from entries of at least this share of a step, if there are enough.
constexpr double kShareToTellSpeed = 0.001;
constexpr size_t kFewestEntriesToTellSpeed = 8;
// A module is passed over if those inside it account for this much of its change.
constexpr double kExplainedShare = 0.7;
constexpr uint64_t kFewestStepsOfFurtherKind = 3;

void add_regions(const std::array<const TypicalStep*, 2>& profiles, ProfileDiff& diff) {
  for (const auto& [nodes, parent] : pair_regions(profiles[0]->regions, profiles[1]->regions)) {
    DiffEntry& entry = diff.entries.emplace_back();
    entry.parent = parent;
    entry.is_added = nodes[0].empty();
    entry.is_removed = nodes[1].empty();
    for (const size_t side : {0, 1}) {
      if (nodes.at(side).empty()) continue;
      const std::vector<ProfiledRegion>& regions = profiles.at(side)->regions;
      entry.region = regions[nodes.at(side).front()].region;
      if (side == 0) entry.old_region = entry.region;
      entry.sides.at(side) = regions[nodes.at(side).front()].times;
      for (const size_t inner : std::span(nodes.at(side)).subspan(1)) {
        add_weighted(entry.sides.at(side).own, regions[inner].times.own, 1);
      }
    }
  }
  for (auto entry = diff.entries.rbegin(); entry != diff.entries.rend(); ++entry) {
    const bool is_paired = !entry->is_added && !entry->is_removed;
    if (entry->parent == kNoNode || !(is_paired || entry->is_wrapper)) continue;
    DiffEntry& parent = diff.entries[entry->parent];
    parent.is_wrapper = parent.is_added || parent.is_removed;
  }
}

void add_operators(const std::array<const TypicalStep*, 2>& profiles, ProfileDiff& diff) {
  std::map<std::string_view, size_t> positions;
  for (const size_t side : {0, 1}) {
    for (const auto& [name, times] : profiles.at(side)->operators) {
      const auto [found, is_new] = positions.try_emplace(name, diff.entries.size());
      if (is_new) diff.entries.push_back({std::nullopt, name});
      diff.entries[found->second].sides.at(side) = times;
    }
  }
}

double estimate_typical_scale(const ProfileDiff& diff) {
  const double floor_ns = kShareToTellSpeed * diff.walls[0].median_ns;
  std::vector<double> ratios;
  for (const DiffEntry& entry : diff.entries) {
    // Compiling changes the time of nearly everything, so nothing is left to tell the speed by.
    if ((entry.is_added || entry.is_removed) && entry.region->type == kWrappersType) return 1;
    const auto& [before, after] = entry.sides;
    if (std::min(before.own.median_ns, after.own.median_ns) > floor_ns) {
      ratios.push_back(after.own.median_ns / before.own.median_ns);
    }
  }
  return ratios.size() >= kFewestEntriesToTellSpeed ? median(ratios) : 1;
}

struct TimeChange {
  double ns = 0;
  double noise_ns = 0;

  [[nodiscard]] bool is_significant() const { return std::abs(ns) > noise_ns; }
};

double chance_paging_ns(const MedianTime& before, const MedianTime& after,
                        const ProfileDiff& diff) {
  return diff.paging ? diff.paging->by_chance_ns(before.paging_ns, after.paging_ns) : 0;
}

/// Waiting takes no longer on a slower machine, and the time of paging is an estimate. So only what
/// lies outside every reading counts.
TimeChange change_of(const MedianTime& before, const MedianTime& after, double scale,
                     double paging_ns, const ProfileDiff& diff) {
  const double step_ns = diff.walls[0].median_ns;
  const double waited_share =
      diff.statistic == Statistic::kFastest
          ? std::max(diff.conditions[0].waited_share, diff.conditions[1].waited_share)
          : 0;
  const double expected_ns = std::clamp(
      after.median_ns, before.median_ns * std::min(1.0, scale) + std::min(0.0, paging_ns),
      before.median_ns * std::max(1.0, scale) + std::max(0.0, paging_ns));
  const double least_ns =
      std::max(kShareOfEntry * expected_ns, kLeastChangeOfStep * step_ns * std::max(1.0, scale));
  return {after.median_ns - expected_ns,
          std::max(least_ns * (1 + kWaitUncertainty * waited_share),
                   kStandardErrors * std::hypot(before.error_ns * scale, after.error_ns)) +
              kRecorderUncertainty * std::abs(after.recorder_ns - before.recorder_ns)};
}

void classify_change(DiffEntry& entry, const ProfileDiff& diff) {
  const auto& [before, after] = entry.sides;
  // With other calls it is other code, whose page faults are its own.
  const bool has_same_calls = entry.has_same_calls();
  const auto host_change = [&](const MedianTime& old, const MedianTime& now) {
    return change_of(old, now, diff.machine_scale,
                     has_same_calls ? chance_paging_ns(old, now, diff) : 0, diff);
  };
  TimeChange change = host_change(before.total, after.total);
  const TimeChange own = host_change(before.own, after.own);
  if (entry.is_wrapper || (!change.is_significant() && own.is_significant())) {
    change = {own.ns + entry.inside_ns, own.noise_ns};
  }
  // An operator's calls are spread over the step, so even its fastest steps may hold a wait.
  if (diff.statistic == Statistic::kFastest && !entry.region && has_same_calls) {
    const double growth_ns = diff.walls[1].median_ns - diff.walls[0].median_ns;
    change.ns = std::clamp(change.ns, std::min(0.0, growth_ns), std::max(0.0, growth_ns));
  }
  const TimeChange device = change_of(before.device, after.device, 1, 0, diff);
  if (!entry.is_wrapper && device.is_significant() &&
      (!change.is_significant() || std::abs(device.ns) > std::abs(change.ns))) {
    change = device;
  }
  entry.change_ns = change.ns;
  entry.noise_ns = change.noise_ns;
  if (!change.is_significant()) return;
  entry.kind = entry.region ? ChangeKind::kModule : ChangeKind::kOperator;
  if (ratio(entry.inside_ns, change.ns) >= kExplainedShare) entry.kind = ChangeKind::kInside;
}

/// If the other side wants as many cores, and waits for other programs too, its own waits cannot be
/// told from those. Then both leave them all out.
bool waits_for_itself(const Contention& own, const Contention& other) {
  constexpr double kMoreCores = 1.1;
  return own.cause() == ContentionCause::kOwnThreads &&
         (other.cause() == ContentionCause::kOwnThreads ||
          own.wanted_cores >= kMoreCores * other.wanted_cores);
}

Statistic choose_statistic(const ProfileDiff& diff) {
  Statistic statistic = Statistic::kMedian;
  for (const size_t side : {0, 1}) {
    if (diff.waits_for_itself.at(side)) continue;
    const StepConditions& it = diff.conditions.at(side);
    if (it.torch_threads > 1 && it.waited_share >= kLeastWaitedShare) return Statistic::kFastest;
    if (it.preempted_share != 0) statistic = Statistic::kMean;
  }
  return statistic;
}

/// As far as the recordings show.
bool is_same_program(const ProfileDiff& diff) {
  return std::ranges::all_of(diff.entries, &DiffEntry::has_same_calls) &&
         !diff.has_other_inputs() && !diff.has_other_threads() &&
         diff.malloc_settings[0] == diff.malloc_settings[1];
}

ProfileDiff diff_kind(const StepProfile& before, const StepProfile& after, const DiffSide& old_side,
                      const DiffSide& new_side) {
  ProfileDiff diff{.kind = after.kind,
                   .steps = {before.steps, after.steps},
                   .conditions = {before.conditions, after.conditions},
                   .waits_for_itself = {waits_for_itself(old_side.contention, new_side.contention),
                                        waits_for_itself(new_side.contention, old_side.contention)},
                   .malloc_settings = {old_side.malloc_settings, new_side.malloc_settings}};
  diff.statistic = choose_statistic(diff);
  const std::array steps = {&before.by(diff.statistic_of(0)), &after.by(diff.statistic_of(1))};
  diff.walls = {steps[0]->wall, steps[1]->wall};
  add_regions(steps, diff);
  // Operators that only one side recorded have not changed.
  if (before.has_operators == after.has_operators) add_operators(steps, diff);
  if (before.conditions.paging && after.conditions.paging) {
    diff.paging.emplace(*before.conditions.paging, *after.conditions.paging, is_same_program(diff));
  }
  diff.typical_scale = estimate_typical_scale(diff);
  diff.machine_scale = std::clamp(diff.typical_scale, std::min(1.0, diff.calibration_scale()),
                                  std::max(1.0, diff.calibration_scale()));

  const double step_ns = diff.walls[0].median_ns;
  double operators_ns = 0;  // These are two accounts of one change.
  double modules_ns = 0;
  for (auto entry = diff.entries.rbegin(); entry != diff.entries.rend(); ++entry) {
    classify_change(*entry, diff);
    double& top_ns = entry->region ? modules_ns : operators_ns;
    (entry->parent != kNoNode ? diff.entries[entry->parent].inside_ns : top_ns) +=
        entry->is_significant() ? entry->change_ns : entry->inside_ns;
  }
  const bool operators_show_more =
      std::abs(operators_ns) > std::abs(modules_ns) && operators_ns * modules_ns >= 0;
  // Time that only moved from one operator to a few dozen others slows no step.
  const double growth_ns = diff.walls[1].median_ns - step_ns * std::min(1.0, diff.machine_scale) -
                           std::min(0.0, chance_paging_ns(diff.walls[0], diff.walls[1], diff));
  diff.slowdown = ratio(
      std::min(operators_show_more ? operators_ns : modules_ns, std::max(0.0, growth_ns)), step_ns);
  return diff;
}

}  // namespace

std::vector<ProfileDiff> diff_profiles(const DiffSide& before, const DiffSide& after) {
  const std::vector<StepProfile> old_kinds = mean_of_each_kind(*before.steps);
  const std::vector<StepProfile> new_kinds = mean_of_each_kind(*after.steps);
  const auto find = [](const std::vector<StepProfile>& kinds, const StepProfile& other) {
    const auto found = std::ranges::find(kinds, other.kind, &StepProfile::kind);
    return found != kinds.end() ? &*found : nullptr;
  };
  std::vector<ProfileDiff> diffs;
  // A kind that is named after its model changes with the model's wrapper.
  if (find(new_kinds, old_kinds[0]) == nullptr && find(old_kinds, new_kinds[0]) == nullptr) {
    diffs.push_back(diff_kind(old_kinds[0], new_kinds[0], before, after));
  }
  for (const StepProfile& old_kind : old_kinds) {
    const StepProfile* new_kind = find(new_kinds, old_kind);
    if (new_kind != nullptr &&
        (diffs.empty() || std::min(old_kind.steps, new_kind->steps) >= kFewestStepsOfFurtherKind)) {
      diffs.push_back(diff_kind(old_kind, *new_kind, before, after));
    }
  }
  return diffs;
}

const ProfileDiff& slowest(std::span<const ProfileDiff> diffs) {
  return *std::ranges::max_element(
      diffs, {}, [](auto& it) { return std::pair(it.slowdown > 0, std::abs(it.slowdown)); });
}

}  // namespace opscope::analysis
