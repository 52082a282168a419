#include "import/kineto/fault_log.h"

#include <fmt/format.h>

namespace opscope::kineto {
namespace {

constexpr size_t kPositionsShown = 3;

constexpr std::array<std::string_view, kFaults> kFaultTexts = {
    "has a backslash that is not escaped {}. It is kept as text.",
    "has a quote that is not escaped {}. It is kept as text.",
    "has a control character in a string {}. It is kept as text.",
    "has bytes that are not UTF-8 {}. They are read as U+FFFD.",
    "has a word without quotes {}. It is read as a string.",
    "has a key without a value {}. It is read as null.",
    "has a comma too many or too few {}. Nothing is lost.",
    "has a time written as a string {}. It is read as a number.",
    "has an integer past 64 bits {}. It is kept as written.",
    "has text that is no event {}. It is skipped.",
    "has an event without a usable start or duration {}. It is skipped.",
    "is cut short {}. This report holds the events before that."};

}  // namespace

void FaultLog::note(Faults faults, TextPosition position) {
  if (faults >= fault_bit(Fault::kUnreadable)) {
    faults &= ~(fault_bit(Fault::kUnreadable) - 1);  // What is skipped was not repaired.
    ++skipped_;
  } else {
    ++repaired_;
  }
  for (size_t fault = 0; fault < kFaults; ++fault) {
    if ((faults >> fault & 1U) == 0) continue;
    Occurrences& seen = by_fault_.at(fault);
    if (seen.count++ < kPositionsShown) seen.first.push_back(position);
  }
}

void FaultLog::note_cut(TextPosition position, bool loses_event) {
  by_fault_.back() = {1, {position}};
  if (loses_event) ++skipped_;
}

void FaultLog::append(const FaultLog& later, uint64_t first_line) {
  repaired_ += later.repaired_;
  skipped_ += later.skipped_;
  for (size_t fault = 0; fault < kFaults; ++fault) {
    Occurrences& seen = by_fault_.at(fault);
    seen.count += later.by_fault_.at(fault).count;
    for (const TextPosition& position : later.by_fault_.at(fault).first) {
      if (seen.first.size() == kPositionsShown) break;
      seen.first.push_back({position.byte, position.line + first_line});
    }
  }
}

void FaultLog::report(Process& process) const {
  if (repaired_ != 0) process.lost[Loss::kRepairedEvents] += repaired_;
  if (skipped_ != 0) process.lost[Loss::kSkippedEvents] += skipped_;
  if (by_fault_.back().count != 0) ++process.lost[Loss::kCutFiles];
  for (size_t fault = 0; fault < kFaults; ++fault) {
    const Occurrences& seen = by_fault_.at(fault);
    if (seen.count == 0) continue;
    std::vector<std::string> places;
    places.reserve(seen.first.size());
    for (const TextPosition& position : seen.first) {
      places.push_back(fmt::format("line {} (byte {})", position.line + 1, position.byte));
    }
    const std::string where =
        seen.count == 1
            ? "at " + places.front()
            : fmt::format("in {} places, {}at {}", seen.count,
                          seen.count > places.size() ? "first " : "", fmt::join(places, ", "));
    process.notices.push_back(process.file + " " +
                              fmt::format(fmt::runtime(kFaultTexts.at(fault)), where));
  }
}

}  // namespace opscope::kineto
