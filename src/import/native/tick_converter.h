// Turns a trace file's ticks into nanoseconds.
#pragma once

#include <algorithm>

#include "format/file_reader.h"

namespace opscope::native {

/// Converts ticks to CLOCK_MONOTONIC, on which all processes of a machine agree, by the line
/// through the file's first and last clock pairs.
class TickConverter {
 public:
  explicit TickConverter(const format::FileReader& file) : first_(file.start_info().calibration) {
    format::ClockPair last = file.start_info().start;
    const auto consider = [&last](format::ClockPair pair) {
      if (pair.ticks > last.ticks) last = pair;
    };
    for (const format::ChunkEntry& chunk : file.chunks()) consider(chunk.header.opened);
    consider(file.stop_info().stop);
    first_.monotonic_ns = std::clamp<int64_t>(first_.monotonic_ns, 0, kLongestNs * 16);
    const double rate =
        (static_cast<double>(last.monotonic_ns) - static_cast<double>(first_.monotonic_ns)) /
        static_cast<double>(last.ticks - first_.ticks);
    if (rate > 0 && rate < 1e3) ns_per_tick_ = rate;
  }

  [[nodiscard]] int64_t to_ns(uint64_t ticks) const {
    const auto elapsed = static_cast<double>(static_cast<int64_t>(ticks - first_.ticks));
    return first_.monotonic_ns +
           static_cast<int64_t>(std::clamp(elapsed * ns_per_tick_, 0.0, double{kLongestNs}));
  }

 private:
  static constexpr int64_t kLongestNs = int64_t{1} << 56U;  // Two years. Keeps sums in range.

  format::ClockPair first_;
  double ns_per_tick_ = 1;
};

}  // namespace opscope::native
