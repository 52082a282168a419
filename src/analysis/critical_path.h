// Which chain of work sets the length of a step, across threads, streams and ranks?
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

/// The steps of each process that are kept for it. They are the last.
inline constexpr size_t kCriticalPathSteps = 32;

/// A stretch of a thread's or a stream's time.
struct PathInterval {
  enum class Type : uint8_t { kSlice, kDeviceWait, kCollective, kKernel, kCopy };

  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Type type = Type::kSlice;
  Activity activity = Activity::kOther;
  ContextIndex context = kOutside;
  uint32_t thread = 0;  // Of work on a device, the one that launched it.
  uint64_t stream = 0;
  int64_t launched_ns = INT64_MIN;
  // Of a collective: what it has on all its ranks, and when its thread began to wait.
  std::string key = {};
  int64_t awaited_ns = 0;

  void serialize(auto& archive) {
    archive(start_ns, end_ns, type, activity, context, thread, stream, launched_ns, key,
            awaited_ns);
  }
};

struct PathStep {
  uint64_t number = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint32_t thread = 0;

  void serialize(auto& archive) { archive(number, start_ns, end_ns, thread); }
};

struct RankTimeline {
  std::optional<uint64_t> rank;
  std::vector<PathStep> steps;
  // Each is in the order of its ends.
  std::vector<PathInterval> slices;
  std::vector<PathInterval> waits;  // For a device, and the collectives of a CPU.
  std::vector<PathInterval> work;
  std::vector<std::string> labels;  // By context.

  void serialize(auto& archive) { archive(rank, steps, slices, waits, work, labels); }
};

struct PathPart {
  std::optional<uint64_t> rank;
  std::string kind;
  std::string module;

  auto operator<=>(const PathPart&) const = default;
};

struct CriticalPath {
  std::vector<RankTimeline> processes;

  // Once it is finalized. The times add up to those steps' lengths.
  std::map<PathPart, int64_t> parts_ns;
  uint64_t steps = 0;

  void merge(CriticalPath&& later) { append(processes, later.processes); }
  void serialize(auto& archive) { archive(processes); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(CriticalPath& result, const ReportOptions& options);

}  // namespace opscope::analysis
