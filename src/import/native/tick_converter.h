// Turns a trace file's ticks into nanoseconds.
#pragma once

#include <algorithm>
#include <vector>

#include "format/file_reader.h"

namespace opscope::native {

/// Converts ticks to CLOCK_MONOTONIC, on which all processes of a machine agree. NTP changes that
/// clock's rate during a run, so it follows straight lines that fit all the file's clock pairs.
/// Each thread needs its own copy.
class TickConverter {
 public:
  explicit TickConverter(const format::FileReader& file);

  [[nodiscard]] int64_t to_ns(uint64_t ticks) {
    if (ticks - line_.start.ticks >= line_.ticks) [[unlikely]] {
      ticks = std::max(ticks, lines_.front().start.ticks);
      line_ =
          *--std::ranges::upper_bound(lines_, ticks, {}, [](auto& it) { return it.start.ticks; });
    }
    const auto elapsed = static_cast<double>(static_cast<int64_t>(ticks - line_.start.ticks));
    return line_.start.monotonic_ns +
           static_cast<int64_t>(std::clamp(elapsed * line_.ns_per_tick, 0.0, double{kLongestNs}));
  }

 private:
  static constexpr int64_t kLongestNs = int64_t{1} << 56U;  // Two years. Keeps sums in range.

  struct Line {
    format::ClockPair start;
    uint64_t ticks = 0;  // Up to the next line.
    double ns_per_tick = 1;
  };

  std::vector<Line> lines_;
  Line line_;  // The one last used.
};

}  // namespace opscope::native
