// Counts every record that was lost, skipped or repaired.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace opscope {

/// In the order of kLossTable.
enum class Loss : uint8_t {
  kDamagedChunks,
  kDamagedHeaders,
  kCutChunks,
  kMissingBytes,
  kMissingChunks,
  kMalformedRecords,
  kDroppedDeviceRecords,
  kUnknownRecords,
  kDroppedChunks,
  kDroppedWorkers,
  kWriteErrors,
  kUnnamedRecords,
  kUnfinishedSpans,
  kUnmatchedEnds,
  kUnattributedNodes,
  kWorkWithoutLaunch,
  kWorkWithoutCapture,
  kMissedFrees,
  kRepairedEvents,
  kSkippedEvents,
  kCutFiles,
  kGzipErrors,
  kTooDeepSpans,
  kDroppedArguments,
  kUnreadableFiles,
  kUnknownEvents,
};

struct LossDescription {
  Loss loss;
  std::string_view key;  // In reports and exports.
  /// A report warns with this, with the file's name for "{}". It is empty where the count says
  /// enough, or where the importer or the overview can say more.
  std::string_view sentence = {};
};

inline constexpr std::string_view kDamageSentence =
    "{} is damaged or cut short. This report holds what is intact.";

inline constexpr auto kLossTable = std::to_array<LossDescription>({
    {Loss::kDamagedChunks, "damaged_chunks", kDamageSentence},
    {Loss::kDamagedHeaders, "damaged_headers", kDamageSentence},
    {Loss::kCutChunks, "cut_chunks", kDamageSentence},
    {Loss::kMissingBytes, "missing_bytes", kDamageSentence},
    {Loss::kMissingChunks, "missing_chunks", kDamageSentence},
    {Loss::kMalformedRecords, "malformed_records", kDamageSentence},
    {Loss::kDroppedDeviceRecords, "dropped_device_records",
     "The GPU's driver dropped records or left them unfinished, so GPU times are too low."},
    {Loss::kUnknownRecords, "unknown_records",
     "{} holds records that this opscope does not know. Upgrade it to see them."},
    {Loss::kDroppedChunks, "dropped_chunks"},
    {Loss::kDroppedWorkers, "dropped_workers"},
    {Loss::kWriteErrors, "write_errors"},
    {Loss::kUnnamedRecords, "unnamed_records"},
    {Loss::kUnfinishedSpans, "unfinished_spans"},
    {Loss::kUnmatchedEnds, "unmatched_ends"},
    {Loss::kUnattributedNodes, "unattributed_nodes"},
    {Loss::kWorkWithoutLaunch, "work_without_launch"},
    {Loss::kWorkWithoutCapture, "work_without_capture",
     "Some CUDA graphs were captured outside the recorded steps, so their kernels count for the "
     "module that replays them. Record the capture too, without --steps or --every."},
    {Loss::kMissedFrees, "missed_frees"},
    {Loss::kRepairedEvents, "repaired_events"},
    {Loss::kSkippedEvents, "skipped_events"},
    {Loss::kCutFiles, "cut_files"},
    {Loss::kGzipErrors, "gzip_errors"},
    {Loss::kTooDeepSpans, "too_deep_spans"},
    {Loss::kDroppedArguments, "dropped_arguments"},
    {Loss::kUnreadableFiles, "unreadable_files"},
    {Loss::kUnknownEvents, "unknown_events"},
});

static_assert([] {
  for (size_t i = 0; i < kLossTable.size(); ++i) {
    if (static_cast<size_t>(kLossTable[i].loss) != i) return false;
  }
  return true;
}());

struct Losses {
  std::array<uint64_t, kLossTable.size()> counts = {};

  uint64_t& operator[](Loss loss) { return counts.at(static_cast<size_t>(loss)); }
  uint64_t operator[](Loss loss) const { return counts.at(static_cast<size_t>(loss)); }

  Losses& operator+=(const Losses& other) {
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    return *this;
  }

  /// Those that are not zero.
  [[nodiscard]] std::map<std::string, uint64_t> by_key() const {
    std::map<std::string, uint64_t> found;
    for (const LossDescription& it : kLossTable) {
      if ((*this)[it.loss] != 0) found.emplace(it.key, (*this)[it.loss]);
    }
    return found;
  }

  void serialize(auto& archive) { archive(counts); }
};

}  // namespace opscope
