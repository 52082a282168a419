#include "import/native/tick_converter.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace opscope::native {
namespace {

using format::ClockPair;

// A pair's two clocks are read one after the other, so a smaller distance from a line is noise.
constexpr double kPairErrorNs = 1000;
// The kernel changes the clock's rate by a tenth at most. A pair that asks for more is wrong.
constexpr double kMostRateChange = 0.25;

double ns_per_tick(ClockPair from, ClockPair to) {
  return (static_cast<double>(to.monotonic_ns) - static_cast<double>(from.monotonic_ns)) /
         static_cast<double>(to.ticks - from.ticks);
}

/// The position of the pair that lies farthest from the line through the first and the last, or
/// zero if that line fits them all.
size_t farthest_from_line(std::span<const ClockPair> pairs, double average) {
  const auto is_plausible = [average](double rate) {
    return std::abs(rate / average - 1) <= kMostRateChange;
  };
  const double line = ns_per_tick(pairs.front(), pairs.back());
  size_t farthest = 0;
  double most_ns = kPairErrorNs;
  for (size_t i = 1; i + 1 < pairs.size(); ++i) {
    const double rate = ns_per_tick(pairs.front(), pairs[i]);
    const double ns = std::abs(rate - line) * static_cast<double>(pairs[i].ticks - pairs[0].ticks);
    if (ns > most_ns && is_plausible(rate) && is_plausible(ns_per_tick(pairs[i], pairs.back()))) {
      most_ns = ns;
      farthest = i;
    }
  }
  return farthest;
}

}  // namespace

TickConverter::TickConverter(const format::FileReader& file) {
  ClockPair first = file.start_info().calibration;
  first.monotonic_ns = std::clamp<int64_t>(first.monotonic_ns, 0, kLongestNs * 16);
  std::vector<ClockPair> pairs = {file.start_info().start, file.stop_info().stop};
  for (const format::ChunkEntry& chunk : file.chunks()) pairs.push_back(chunk.header.opened);
  std::erase_if(pairs, [first](ClockPair it) {
    return it.ticks <= first.ticks || it.monotonic_ns > first.monotonic_ns + kLongestNs;
  });
  pairs.push_back(first);
  std::ranges::stable_sort(pairs, {}, &ClockPair::ticks);
  const double average = ns_per_tick(first, pairs.back());
  if (!(average > 0 && average < 1e3)) {
    lines_.push_back({first, UINT64_MAX - first.ticks, 1});
    return;
  }
  // A line is split at its worst pair until it fits. These are the ends of those still to do.
  std::vector<size_t> ends = {pairs.size() - 1};
  for (size_t start = 0; !ends.empty();) {
    const size_t end = ends.back();
    if (const size_t split = farthest_from_line({&pairs[start], end + 1 - start}, average)) {
      ends.push_back(start + split);
      continue;
    }
    ends.pop_back();
    const uint64_t end_ticks = ends.empty() ? UINT64_MAX : pairs[end].ticks;
    lines_.push_back(
        {pairs[start], end_ticks - pairs[start].ticks, ns_per_tick(pairs[start], pairs[end])});
    start = end;
  }
}

uint64_t TickConverter::choose_line(uint64_t ticks) {
  ticks = std::max(ticks, lines_.front().start.ticks);
  line_ = *--std::ranges::upper_bound(lines_, ticks, {}, [](auto& it) { return it.start.ticks; });
  const double most_ticks = std::min(0x1p62, kLongestNs / line_.ns_per_tick);
  line_.ticks = std::min(line_.ticks, static_cast<uint64_t>(most_ticks));
  return std::min(ticks - line_.start.ticks, line_.ticks);
}

}  // namespace opscope::native
