// What did my change do? Compares a typical step of two recordings.
#pragma once

#include "analysis/step_profile.h"

namespace opscope::analysis {

/// In the order in which they matter to the reader.
enum class ChangeKind : uint8_t {
  kModule,
  kOperator,
  kInside,  // Of a module whose change those inside it account for.
  kNoise,
};

struct DiffEntry {
  std::optional<CodeRegion> region;  // Nothing for an operator.
  std::string operator_name = {};
  std::array<ProfileTimes, 2> sides = {};  // Before and after, each the mean of its processes.
  ChangeKind kind = ChangeKind::kNoise;
  double change_ns = 0;  // With the machine's speed allowed for.
  double noise_ns = 0;
  size_t parent = kNoNode;
  double inside_ns = 0;  // The significant changes of the modules in it.

  [[nodiscard]] bool is_significant() const { return kind != ChangeKind::kNoise; }
};

struct ProfileDiff {
  std::vector<DiffEntry> entries;  // Parents come before their children.
  std::array<MedianTime, 2> walls;
  double machine_scale = 1;  // How many times as long everything takes after.
  /// What the significant changes add to a step, as a share of one before. A machine that is slower
  /// at everything adds nothing.
  double slowdown = 0;
};

/// Each side must have a process.
ProfileDiff diff_profiles(const StepProfiles& before, const StepProfiles& after);

}  // namespace opscope::analysis
