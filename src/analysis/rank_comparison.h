// Matches the steps and collectives of several ranks, and finds the straggler.
//
// Two machines' clocks may disagree, so only durations are compared. A collective ends on all ranks
// at about the same time: the rank on which it was shortest came last, and the others waited for
// as much as theirs was longer.
#pragma once

#include "analysis/packed_vector.h"
#include "analysis/statistics.h"
#include "analysis/times.h"

namespace opscope::analysis {

struct RankStep {
  uint64_t number = 0;
  int64_t start_ns = 0;
  int64_t wall_ns = 0;
  ActivityTimes activities = {};

  void serialize(auto& archive) { archive(number, start_ns, wall_ns, activities.values()); }
};

struct CollectiveCall {
  uint64_t step = 0;
  std::string name;
  uint32_t group = 0;  // An index into RankTimes::groups.
  int64_t start_ns = 0;
  int64_t duration_ns = 0;

  void serialize(auto& archive) { archive(step, name, group, start_ns, duration_ns); }
};

/// What is kept of one process.
struct RankTimes {
  std::optional<uint64_t> rank;
  uint32_t pid = 0;
  std::optional<std::pair<uint64_t, uint64_t>> marked_steps;
  std::string file;
  std::vector<std::string> groups;  // Their names and members. Empty where those are not known.
  // These three are in the order of the steps.
  PackedVector<RankStep> steps;  // The complete ones, if there are any.
  PackedVector<CollectiveCall> collectives;
  std::vector<std::pair<uint64_t, int64_t>> device_ns;  // A step, and its other kernels' time.
  /// A recording's step 0 holds the start-up, so it is shown but in no mean, nor part of the below.
  bool skips_first = false;
  std::map<std::pair<std::string, Activity>, int64_t> module_ns;  // Without children.
  std::map<std::string, int64_t> call_ns;                         // Self time.
  std::map<std::string, int64_t>
      function_ns;  // Sampled, in the loop's own code and in loading data.

  void serialize(auto& archive) {
    archive(rank, pid, marked_steps, file, steps, collectives, device_ns, skips_first, module_ns,
            call_ns, groups, function_ns);
  }
};

struct StepWait {
  uint64_t step = 0;
  int64_t wall_ns = 0;
  int64_t wait_ns = 0;  // Waits that overlap count once.

  void serialize(auto& archive) { archive(step, wall_ns, wait_ns); }
};

struct CollectiveTimes {
  uint64_t calls = 0;
  uint64_t came_last = 0;
  int64_t total_ns = 0;
  int64_t wait_ns = 0;
};

struct RankMeans {
  int64_t step_ns = 0;
  int64_t comm_ns = 0;
  int64_t wait_ns = 0;
  int64_t device_ns = 0;
  ActivityTimes activities = {};
  std::map<std::string_view, int64_t> group_waits_ns = {};  // The keys are the rank's own.
};

struct ComparedRank {
  PackedVector<StepWait> steps;  // Those that every rank has.
  std::map<std::string, CollectiveTimes> collectives;
  RankMeans means;  // Of a step.
  /// How much less it waits than the median of the others in a group of its own; without
  /// collectives, how much longer it takes.
  int64_t late_ns = 0;
  std::string_view late_group;  // That group.

  [[nodiscard]] double late_share() const { return ratio(late_ns, means.step_ns); }
};

/// By how much a step of the straggler exceeds the median of the others in its group.
struct Straggler {
  size_t index = 0;  // Among the ranks.
  ActivityTimes activities = {};
  std::pair<std::string, Activity> module = {};  // The one with the largest excess.
  int64_t module_ns = 0;
  std::string call = {};  // Likewise.
  int64_t call_ns = 0;
  std::string function = {};
  int64_t function_ns = 0;
  int64_t device_ns = 0;
};

struct RankComparison {
  std::vector<ComparedRank> ranks;
  size_t steps = 0;
  uint64_t matched = 0;
  uint64_t unmatched = 0;  // Collective calls that some rank lacks.
  std::optional<Straggler> straggler;
};

/// There must be at least one.
RankComparison compare_ranks(std::span<const RankTimes> all);

}  // namespace opscope::analysis
