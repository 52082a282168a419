// What does a typical step cost, by module and by operator, and how much does that vary?
#pragma once

#include "analysis/analysis.h"
#include "analysis/region.h"
#include "analysis/step_paging.h"
#include "analysis/time_estimator.h"

namespace opscope::analysis {

struct ProfileTimes {
  MedianTime total;  // A module's with its children, and an operator's self time.
  MedianTime own;
  MedianTime device;
  double calls = 0;

  void serialize(auto& archive) { archive(total, own, device, calls); }
};

struct ProfiledRegion {
  CodeRegion region;
  size_t parent = kNoNode;  // One before this one.
  ProfileTimes times;

  void serialize(auto& archive) { archive(region, parent, times); }
};

/// A step and its parts, by one statistic.
struct TypicalStep {
  MedianTime wall;
  std::vector<ProfiledRegion> regions;
  std::vector<std::pair<std::string, ProfileTimes>> operators;

  void serialize(auto& archive) { archive(wall, regions, operators); }
};

/// What tells why two recordings differ. Each is zero or empty if it is not known.
struct StepConditions {
  double calibration_ns = 0;
  double preempted_share = 0;  // Only if it is high enough to show in a median.
  uint64_t torch_threads = 0;
  std::string inputs;  // If most steps have the same.
  std::optional<StepPaging> paging = {};
  double waited_share = 0;  // For a core, by whichever thread waited most.

  void serialize(auto& archive) {
    archive(calibration_ns, preempted_share, torch_threads, inputs, paging, waited_share);
  }
};

/// Of one process's steps of one kind. From an even sample of a few hundred steps, so memory does
/// not grow with the run.
struct StepProfile {
  std::string kind;
  ProcessWindow window;
  uint64_t steps = 0;  // In the sample.
  uint64_t all_steps = 0;
  bool has_operators = false;
  StepConditions conditions;
  // Which of them a diff needs depends on the other recording too.
  std::array<TypicalStep, kStatistics.size()> by_statistic = {};

  TypicalStep& by(Statistic it) { return by_statistic.at(static_cast<size_t>(it)); }
  [[nodiscard]] const TypicalStep& by(Statistic it) const {
    return by_statistic.at(static_cast<size_t>(it));
  }
  void serialize(auto& archive) {
    archive(kind, window, steps, all_steps, has_operators, conditions, by_statistic);
  }
};

struct StepProfiles {
  std::vector<StepProfile> profiles;  // Of the processes that take steps.

  void merge(StepProfiles&& later) { append(profiles, later.profiles); }
  void serialize(auto& archive) { archive(profiles); }
};

std::unique_ptr<Analysis> make_analysis(StepProfiles& result, const ReportOptions& options);

}  // namespace opscope::analysis
