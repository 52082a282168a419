#include "import/native/tick_converter.h"

#include <cmath>

namespace opscope::native {
namespace {

// A pair is off by some tens of nanoseconds, which would bend a shorter line by more than NTP does.
constexpr int64_t kShortestLineNs = 1'000'000;
// The kernel changes the clock's rate by a tenth at most. A pair that asks for more is wrong.
constexpr double kMostRateChange = 0.25;

double ns_per_tick(format::ClockPair from, format::ClockPair to) {
  return (static_cast<double>(to.monotonic_ns) - static_cast<double>(from.monotonic_ns)) /
         static_cast<double>(to.ticks - from.ticks);
}

}  // namespace

TickConverter::TickConverter(const format::FileReader& file) {
  std::vector<format::ClockPair> pairs = {file.start_info().start, file.stop_info().stop};
  for (const format::ChunkEntry& chunk : file.chunks()) pairs.push_back(chunk.header.opened);
  std::ranges::stable_sort(pairs, {}, &format::ClockPair::ticks);
  format::ClockPair from = file.start_info().calibration;
  from.monotonic_ns = std::clamp<int64_t>(from.monotonic_ns, 0, kLongestNs * 16);
  double average = ns_per_tick(from, pairs.back());
  if (!(average > 0 && average < 1e3)) average = 1;
  for (const format::ClockPair to : pairs) {
    if (to.ticks <= from.ticks || to.monotonic_ns < from.monotonic_ns + kShortestLineNs ||
        to.monotonic_ns > kLongestNs * 17) {
      continue;
    }
    const double rate = ns_per_tick(from, to);
    if (std::abs(rate / average - 1) > kMostRateChange) continue;
    lines_.push_back({from, to.ticks - from.ticks, rate});
    from = to;
  }
  lines_.push_back({from, UINT64_MAX - from.ticks, average});
}

}  // namespace opscope::native
