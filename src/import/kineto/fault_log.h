// Counts what was repaired or skipped in a file, and remembers where.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/process.h"

namespace opscope::kineto {

enum class Fault : uint8_t {
  // Repaired.
  kBackslash,
  kQuote,
  kControlCharacter,
  kInvalidUtf8,
  kBareWord,
  kBlankValue,
  kComma,
  kQuotedTime,
  kHugeInteger,
  // Skipped.
  kUnreadable,
  kNoTime,
  kCutShort,
};
inline constexpr size_t kFaults = 12;

/// A set of them.
using Faults = uint32_t;
constexpr Faults fault_bit(Fault fault) { return 1U << static_cast<unsigned>(fault); }

/// In the text, once it is decompressed and in UTF-8. Both count from zero.
struct TextPosition {
  uint64_t byte = 0;
  uint64_t line = 0;
};

class FaultLog {
 public:
  /// Of one event, which starts at `position`.
  void note(Faults faults, TextPosition position);
  /// The file ends here, before its JSON does.
  void note_cut(TextPosition position, bool loses_event);
  /// Adds that of a later text, whose lines were counted from zero.
  void append(const FaultLog& later, uint64_t first_line);
  [[nodiscard]] bool is_empty() const { return repaired_ + skipped_ == 0; }

  /// Adds to the process's counters and notices.
  void report(Process& process) const;

 private:
  struct Occurrences {
    uint64_t count = 0;
    std::vector<TextPosition> first;
  };

  std::array<Occurrences, kFaults> by_fault_;
  uint64_t repaired_ = 0;
  uint64_t skipped_ = 0;
};

}  // namespace opscope::kineto
