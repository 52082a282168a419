// The recorder's clock: the TSC where it is invariant and the kernel trusts it, else
// CLOCK_MONOTONIC.
#pragma once

#include <ctime>

#include "format/format.h"

namespace opscope::record {

inline int64_t read_clock_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

inline uint64_t read_ticks([[maybe_unused]] format::ClockKind kind) {
#if defined(__x86_64__)
  if (kind == format::ClockKind::kTsc) [[likely]] {
    return __builtin_ia32_rdtsc();
  }
#endif
  return static_cast<uint64_t>(read_clock_ns(CLOCK_MONOTONIC));
}

struct Clock {
  format::ClockKind kind;
  format::ClockPair calibration;

  /// The first call waits a millisecond, so that any later pair gives the tick rate.
  static const Clock& get();

  [[nodiscard]] format::ClockPair read_pair() const;
};

}  // namespace opscope::record
