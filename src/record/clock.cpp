#include "record/clock.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#include <fcntl.h>

#include <array>
#include <chrono>
#include <string_view>
#include <thread>

#include "format/descriptor.h"

namespace opscope::record {
namespace {

format::ClockKind choose_kind() {
#if defined(__x86_64__)
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool invariant =
      __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) != 0 && (edx & 0x100U) != 0;
  // The kernel withdraws the TSC from this list when it finds it out of step between cores.
  const format::Descriptor file(open(
      "/sys/devices/system/clocksource/clocksource0/available_clocksource", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> sources{};
  const bool trusted = file && read(file.get(), sources.data(), sources.size() - 1) > 0 &&
                       std::string_view(sources.data()).find("tsc ") != std::string_view::npos;
  if (invariant && trusted) return format::ClockKind::kTsc;
#endif
  return format::ClockKind::kMonotonic;
}

}  // namespace

const Clock& Clock::get() {
  static const Clock clock = [] {
    Clock made{choose_kind(), {}};
    made.calibration = made.read_pair();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const format::ClockPair later = made.read_pair();
    made.ticks_per_ns = static_cast<double>(later.ticks - made.calibration.ticks) /
                        static_cast<double>(later.monotonic_ns - made.calibration.monotonic_ns);
    return made;
  }();
  return clock;
}

format::ClockPair Clock::read_pair() const {
  if (kind == format::ClockKind::kMonotonic) {
    const int64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    return {static_cast<uint64_t>(now_ns), now_ns};
  }
  // The tightest of three tries: a pair split by preemption would skew every time in the trace.
  format::ClockPair best;
  uint64_t tightest = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t before = read_ticks(kind);
    const int64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    const uint64_t spread = read_ticks(kind) - before;
    if (spread < tightest) {
      tightest = spread;
      best = {before + spread / 2, now_ns};
    }
  }
  return best;
}

}  // namespace opscope::record
