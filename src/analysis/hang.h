// Where did each rank stand when its records ended, and which one do the others wait for?
#pragma once

#include <set>

#include "analysis/analysis.h"

namespace opscope::analysis {

struct LastCollective {
  uint64_t sequence = 0;
  std::string kind;
  std::string dtype;
  int64_t bytes = 0;
  CollectiveState state = CollectiveState::kFinished;
  bool is_awaited = false;
  uint64_t step = 0;
  int64_t issued_ns = 0;
  int64_t duration_ns = 0;
  std::string module;

  void serialize(auto& archive) {
    archive(sequence, kind, dtype, bytes, state, is_awaited, step, issued_ns, duration_ns, module);
  }
};

enum class RankVerdict : uint8_t {
  kUninvolved,
  kWaiting,
  // The culprits.
  kNeverArrived,
  kDied,
  kExited,
  kOtherCall,   // Than the rest of its group, at the same sequence number.
  kOtherOrder,  // It waits in one group for a rank that waits for it in another.
};

struct RankEnding {
  uint64_t rank = 0;
  uint32_t pid = 0;
  ProcessState state = ProcessState::kStopped;
  uint64_t step = 0;
  int64_t mean_step_ns = 0;
  int64_t end_unix_ns = 0;         // Of its records.
  bool is_sampled = false;         // So it leaves records for as long as it lives.
  bool is_recording = true;        // Its last step lies in its window.
  std::vector<std::string> stack;  // Outermost first.
  /// The latest in each series that has its own sequence numbers, ascending. A key has a kind and
  /// a peer only for sends and receives.
  std::map<CollectiveType, std::vector<LastCollective>> series;

  // Once it is finalized.
  RankVerdict verdict = RankVerdict::kUninvolved;
  const CollectiveType* group = nullptr;  // These two are of the one that it waits in, or its last.
  const LastCollective* collective = nullptr;
  std::optional<uint64_t> waits_for = {};  // The first such rank.
  int64_t waited_ns = 0;

  [[nodiscard]] bool is_culprit() const { return verdict > RankVerdict::kWaiting; }
  void serialize(auto& archive) {
    archive(rank, pid, state, step, mean_step_ns, end_unix_ns, is_sampled, is_recording, stack,
            series);
  }
};

struct HangStats {
  std::vector<RankEnding>
      ranks;  // Once it is finalized: ascending, and the latest process of each.
  std::set<uint64_t> absent_ranks;  // Likewise: those that are waited for and have no trace.

  [[nodiscard]] bool hangs() const {
    return std::ranges::any_of(ranks,
                               [](auto& it) { return it.verdict != RankVerdict::kUninvolved; });
  }

  void merge(HangStats&& later) { append(ranks, later.ranks); }
  void serialize(auto& archive) { archive(ranks); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(HangStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
