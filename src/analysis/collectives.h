// What does each group's communication cost, and how much of that is waiting for a late rank?
//
// Only durations are compared, since clocks disagree. A collective ends on all ranks at about the
// same time: where it was shortest it was all transfer, and the others waited for the difference.
#pragma once

#include "analysis/analysis.h"
#include "analysis/packed_vector.h"
#include "model/host_offsets.h"

namespace opscope::analysis {

struct TimedCollective {
  uint64_t step = 0;         // Zero where `number` is its sequence number.
  uint64_t number = 0;       // Otherwise it counts those of its type in the step.
  int64_t end_ns = 0;        // Since 1970.
  int64_t duration_ns = -1;  // Negative if it is not known, as are the bytes.
  int64_t bytes = -1;

  void serialize(auto& archive) { archive(step, number, end_ns, duration_ns, bytes); }
};

struct CollectiveCalls {
  PackedVector<TimedCollective> calls;
  int64_t exposed_ns = 0;
  bool knows_exposure = true;
  std::map<std::string, int64_t> purposes_ns;  // By module, or "bucket 0".

  void serialize(auto& archive) { archive(calls, exposed_ns, knows_exposure, purposes_ns); }
};

struct RankCollectives {
  ProcessWindow window;
  std::map<CollectiveType, CollectiveCalls> by_type;  // Without dtypes and bytes.
  std::string host;

  void serialize(auto& archive) { archive(window, by_type, host); }
};

/// The collectives of one kind in one group. Times are the means of its ranks' sums.
struct GroupCollectives {
  std::string group;
  std::vector<uint64_t> ranks;
  std::string kind;
  uint64_t calls = 0;
  std::optional<int64_t> bytes = 0;
  std::optional<int64_t> total_ns = {};
  std::optional<int64_t> wait_ns = {};
  std::optional<int64_t> exposed_ns = {};
  std::optional<uint64_t> late_rank = {};
  int64_t late_ns = 0;  // How much less that one has waited than the median of the others.
  std::map<std::string, int64_t> purposes_ns = {};
};

struct CollectiveStats {
  std::vector<RankCollectives> processes;

  // Once it is finalized.
  std::vector<GroupCollectives> groups;
  /// How far each rank's clock is ahead of the first's, by the ends of the collectives they share.
  std::map<uint64_t, int64_t> clock_offsets_ns;
  HostOffsets host_offsets;  // The median of each other host's ranks.

  void merge(CollectiveStats&& later) { append(processes, later.processes); }
  void serialize(auto& archive) { archive(processes); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(CollectiveStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
