// Lines up the steps and collectives of several ranks, and finds the straggler.
//
// Two machines' clocks may disagree, so only durations are compared. A collective ends on all ranks
// at about the same time: the rank on which it was shortest came last, and the others waited for
// as much as theirs was longer.
#pragma once

#include <span>

#include "views/rank_times.h"

namespace opscope::views {

struct Meetings {
  uint64_t calls = 0;
  uint64_t came_last = 0;
  int64_t total_ns = 0;
  int64_t wait_ns = 0;
};

struct LinedUpRank {
  std::map<uint64_t, int64_t> wait_ns;  // By step. Waits that overlap count once.
  std::map<std::string, Meetings> meetings;

  // Means over the steps that are judged.
  int64_t step_ns = 0;
  int64_t comm_ns = 0;
  int64_t mean_wait_ns = 0;
  int64_t device_ns = 0;
  ActivityTimes activities = {};
  /// How much less it waits than the others' median; without collectives, how much longer it takes.
  int64_t late_ns = 0;
};

struct Lineup {
  explicit Lineup(std::span<const RankTimes> all);

  std::vector<uint64_t> steps;  // Those that every rank has.
  std::vector<LinedUpRank> ranks;
  uint64_t matched = 0;
  uint64_t unmatched = 0;  // Calls that some rank lacks.
  std::optional<size_t> straggler;
  std::string cause;
};

}  // namespace opscope::views
