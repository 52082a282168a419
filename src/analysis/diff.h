// What did my change do? Compares a typical step of two recordings.
#pragma once

#include "analysis/contention.h"
#include "analysis/step_profile.h"

namespace opscope::analysis {

/// A change of a smaller share of a step is never significant.
inline constexpr double kLeastChangeOfStep = 0.02;
/// With several threads, waits for a core move the median from this share of the time on.
inline constexpr double kLeastWaitedShare = 0.05;

/// In the order in which they matter to the reader.
enum class ChangeKind : uint8_t {
  kModule,
  kOperator,
  kInside,  // Of a module whose change those inside it account for.
  kNoise,
};

struct DiffEntry {
  std::optional<CodeRegion> region;  // As it is after, if it still is. Nothing for an operator.
  std::string operator_name = {};
  std::array<ProfileTimes, 2> sides = {};  // Before and after, each the mean of its processes.
  ChangeKind kind = ChangeKind::kNoise;
  double change_ns = 0;  // With the machine's speed allowed for.
  double noise_ns = 0;
  size_t parent = kNoNode;
  double inside_ns = 0;  // The significant changes of the modules in it.
  std::optional<CodeRegion> old_region = {};
  bool is_added = false;  // These three are of a module.
  bool is_removed = false;
  bool is_wrapper = false;  // Added or removed, around modules that both sides have.

  [[nodiscard]] bool is_significant() const { return kind != ChangeKind::kNoise; }
  [[nodiscard]] bool has_same_calls() const {
    return std::abs(sides[1].calls - sides[0].calls) < 0.5;
  }
};

/// Of the steps of one kind.
struct ProfileDiff {
  std::string kind;
  std::array<uint64_t, 2> steps = {};   // That the medians are of, in a process.
  std::vector<DiffEntry> entries = {};  // Parents come before their children.
  std::array<MedianTime, 2> walls = {};
  std::array<StepConditions, 2> conditions;
  std::array<bool, 2> waits_for_itself = {};  // Such waits are no evidence of a busy machine.
  std::array<std::string, 2> malloc_settings = {};
  Statistic statistic = Statistic::kMedian;
  std::optional<PagingComparison> paging = {};  // If both recordings have counted page faults.
  double typical_scale = 1;                     // How many times as long most entries take after.
  double machine_scale = 1;  // As much of that as the calibrations put down to the machine.
  /// What the significant changes add to a step, as a share of one before. The machine adds
  /// nothing.
  double slowdown = 0;

  [[nodiscard]] Statistic statistic_of(size_t side) const {
    const bool keeps_waits = statistic == Statistic::kMean && waits_for_itself.at(side);
    return keeps_waits ? Statistic::kMedian : statistic;
  }
  [[nodiscard]] bool has_other_inputs() const {
    const auto& [before, after] = conditions;
    return !before.inputs.empty() && !after.inputs.empty() && before.inputs != after.inputs;
  }
  [[nodiscard]] bool has_other_threads() const {
    const auto& [before, after] = conditions;
    return before.torch_threads * after.torch_threads != 0 &&
           before.torch_threads != after.torch_threads;
  }
  /// How many times as long the fixed loop takes after. One unless both recordings have timed it.
  [[nodiscard]] double calibration_scale() const {
    const auto& [before, after] = conditions;
    return before.calibration_ns > 0 && after.calibration_ns > 0
               ? after.calibration_ns / before.calibration_ns
               : 1;
  }
};

struct DiffSide {
  const StepProfiles* steps;
  Contention contention;
  std::string malloc_settings = {};
};

/// For each kind that both sides have, the one with the most steps first. Each side must have a
/// profile.
std::vector<ProfileDiff> diff_profiles(const DiffSide& before, const DiffSide& after);

/// The kind that decides whether the change made the job slower: the one that lost most, or if none
/// lost anything, the one that gained most.
const ProfileDiff& slowest(std::span<const ProfileDiff> diffs);

}  // namespace opscope::analysis
