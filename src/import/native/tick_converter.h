// Turns a trace file's ticks into nanoseconds.
#pragma once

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
    uint64_t elapsed_ticks = ticks - line_.start.ticks;
    if (elapsed_ticks >= line_.ticks) [[unlikely]] {
      elapsed_ticks = choose_line(ticks);
    }
    const auto elapsed = static_cast<double>(static_cast<int64_t>(elapsed_ticks));
    return line_.start.monotonic_ns + static_cast<int64_t>(elapsed * line_.ns_per_tick);
  }

 private:
  static constexpr int64_t kLongestNs = int64_t{1} << 56U;  // Two years. Keeps sums in range.

  struct Line {
    format::ClockPair start;
    uint64_t ticks = 0;  // Up to the next line.
    double ns_per_tick = 1;
  };

  /// Returns how far along that line the ticks lie, up to kLongestNs.
  [[gnu::noinline]] uint64_t choose_line(uint64_t ticks);

  std::vector<Line> lines_;
  Line line_;  // The one last used.
};

}  // namespace opscope::native
