#include "import/kineto/damage.h"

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

void Damage::note(Faults faults, Position position) {
  if (faults >= only(Fault::kUnreadable)) {
    faults &= ~(only(Fault::kUnreadable) - 1);  // What is skipped was not repaired.
    ++skipped_;
  } else {
    ++repaired_;
  }
  for (size_t fault = 0; fault < kFaults; ++fault) {
    if ((faults >> fault & 1U) == 0) continue;
    Tally& tally = tallies_.at(fault);
    if (tally.count++ < kPositionsShown) tally.first.push_back(position);
  }
}

void Damage::note_cut(Position position, bool loses_event) {
  tallies_.back() = {1, {position}};
  if (loses_event) ++skipped_;
}

void Damage::append(const Damage& later, uint64_t first_line) {
  repaired_ += later.repaired_;
  skipped_ += later.skipped_;
  for (size_t fault = 0; fault < kFaults; ++fault) {
    Tally& tally = tallies_.at(fault);
    tally.count += later.tallies_.at(fault).count;
    for (const Position& position : later.tallies_.at(fault).first) {
      if (tally.first.size() == kPositionsShown) break;
      tally.first.push_back({position.byte, position.line + first_line});
    }
  }
}

void Damage::report(Process& process) const {
  if (repaired_ != 0) process.lost[Loss::kRepairedEvents] += repaired_;
  if (skipped_ != 0) process.lost[Loss::kSkippedEvents] += skipped_;
  if (tallies_.back().count != 0) ++process.lost[Loss::kCutFiles];
  for (size_t fault = 0; fault < kFaults; ++fault) {
    const Tally& tally = tallies_.at(fault);
    if (tally.count == 0) continue;
    std::vector<std::string> places;
    places.reserve(tally.first.size());
    for (const Position& position : tally.first) {
      places.push_back(fmt::format("line {} (byte {})", position.line + 1, position.byte));
    }
    const std::string where =
        tally.count == 1
            ? "at " + places.front()
            : fmt::format("in {} places, {}at {}", tally.count,
                          tally.count > places.size() ? "first " : "", fmt::join(places, ", "));
    process.notices.push_back(process.file + " " +
                              fmt::format(fmt::runtime(kFaultTexts.at(fault)), where));
  }
}

}  // namespace opscope::kineto
