#include "analysis/diff.h"

#include <tuple>

#include "analysis/statistics.h"

namespace opscope::analysis {
namespace {

// A change is significant if it passes all three of these.
constexpr double kStandardErrors = 4;
constexpr double kShareOfEntry = 0.1;
constexpr double kShareOfStep = 0.02;
// The machine's speed is told from entries of at least this share of a step, if there are enough.
constexpr double kShareToTellSpeed = 0.001;
constexpr size_t kFewestEntriesToTellSpeed = 8;
// A module is passed over if those inside it account for this much of its change.
constexpr double kExplainedShare = 0.7;

void add_weighted(MedianTime& mean, const MedianTime& one, double weight) {
  mean.median_ns += one.median_ns * weight;
  mean.error_ns += one.error_ns * weight;
}

/// Pairs the modules and operators of the two sides by name. A module may change its type.
class ProfileMatcher {
 public:
  explicit ProfileMatcher(ProfileDiff& diff) : diff_(diff) {}

  void add_side(size_t side, std::span<const StepProfile> profiles, bool with_operators) {
    side_ = side;
    weight_ = 1 / static_cast<double>(profiles.size());
    for (const StepProfile& profile : profiles) {
      add_weighted(diff_.walls.at(side), profile.wall, weight_);
      std::vector<size_t> positions;
      for (const auto& [region, parent, times] : profile.regions) {
        positions.push_back(add({region}, times));
        if (parent != kNoNode && positions[parent] < positions.back()) {
          diff_.entries[positions.back()].parent = positions[parent];
        }
      }
      if (!with_operators) continue;
      for (const auto& [name, times] : profile.operators) add({std::nullopt, name}, times);
    }
  }

 private:
  size_t add(DiffEntry entry, const ProfileTimes& times) {
    std::optional<CodeRegion> region = entry.region;
    if (region) region->type.clear();
    const auto [found, is_new] =
        positions_.try_emplace({region, entry.operator_name}, diff_.entries.size());
    if (is_new) diff_.entries.push_back(std::move(entry));
    ProfileTimes& mean = diff_.entries[found->second].sides.at(side_);
    add_weighted(mean.total, times.total, weight_);
    add_weighted(mean.own, times.own, weight_);
    add_weighted(mean.device, times.device, weight_);
    mean.calls += times.calls * weight_;
    return found->second;
  }

  ProfileDiff& diff_;
  size_t side_ = 0;
  double weight_ = 1;
  std::map<std::pair<std::optional<CodeRegion>, std::string>, size_t> positions_;
};

double estimate_machine_scale(const ProfileDiff& diff) {
  const double floor_ns = kShareToTellSpeed * diff.walls[0].median_ns;
  std::vector<double> ratios;
  for (const DiffEntry& entry : diff.entries) {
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

/// Waiting takes no longer on a slower machine, so only what lies outside both readings counts.
TimeChange change_of(const MedianTime& before, const MedianTime& after, double scale,
                     double step_ns) {
  const double expected_ns = std::clamp(after.median_ns, before.median_ns * std::min(1.0, scale),
                                        before.median_ns * std::max(1.0, scale));
  return {after.median_ns - expected_ns,
          std::max({kShareOfEntry * expected_ns, kShareOfStep * step_ns * std::max(1.0, scale),
                    kStandardErrors * std::hypot(before.error_ns * scale, after.error_ns)})};
}

void classify_change(DiffEntry& entry, double scale, double step_ns) {
  const auto& [before, after] = entry.sides;
  TimeChange change = change_of(before.total, after.total, scale, step_ns);
  const TimeChange own = change_of(before.own, after.own, scale, step_ns);
  if (!change.is_significant() && own.is_significant()) {
    change = {own.ns + entry.inside_ns, own.noise_ns};
  }
  const TimeChange device = change_of(before.device, after.device, 1, step_ns);
  if (device.is_significant() &&
      (!change.is_significant() || std::abs(device.ns) > std::abs(change.ns))) {
    change = device;
  }
  entry.change_ns = change.ns;
  entry.noise_ns = change.noise_ns;
  if (!change.is_significant()) return;
  entry.kind = entry.region ? ChangeKind::kModule : ChangeKind::kOperator;
  if (ratio(entry.inside_ns, change.ns) >= kExplainedShare) entry.kind = ChangeKind::kInside;
}

}  // namespace

ProfileDiff diff_profiles(const StepProfiles& before, const StepProfiles& after) {
  ProfileDiff diff;
  // Operators that only one side recorded have not changed.
  const bool with_operators = before.processes[0].has_operators == after.processes[0].has_operators;
  ProfileMatcher matcher(diff);
  matcher.add_side(0, before.processes, with_operators);
  matcher.add_side(1, after.processes, with_operators);
  diff.machine_scale = estimate_machine_scale(diff);

  const double step_ns = diff.walls[0].median_ns;
  double operators_ns = 0;  // These are two accounts of one change.
  double modules_ns = 0;
  for (auto entry = diff.entries.rbegin(); entry != diff.entries.rend(); ++entry) {
    classify_change(*entry, diff.machine_scale, step_ns);
    double& top_ns = entry->region ? modules_ns : operators_ns;
    (entry->parent != kNoNode ? diff.entries[entry->parent].inside_ns : top_ns) +=
        entry->is_significant() ? entry->change_ns : entry->inside_ns;
  }
  const bool operators_show_more =
      std::abs(operators_ns) > std::abs(modules_ns) && operators_ns * modules_ns >= 0;
  // Time that only moved from one operator to a few dozen others slows no step.
  const double growth_ns = diff.walls[1].median_ns - step_ns * std::min(1.0, diff.machine_scale);
  diff.slowdown = ratio(
      std::min(operators_show_more ? operators_ns : modules_ns, std::max(0.0, growth_ns)), step_ns);
  return diff;
}

}  // namespace opscope::analysis
