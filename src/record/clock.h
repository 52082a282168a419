// The recorder's clock: the TSC where it is invariant and the kernel trusts it, else
// CLOCK_MONOTONIC.
#pragma once

#include <algorithm>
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

/// Times a few dozen nanoseconds of code, without the cost of reading the clock.
class ShortTimer {
 public:
  /// One that is not due costs a branch.
  [[gnu::always_inline]] ShortTimer(format::ClockKind kind, bool is_due)
      : kind_(kind), start_ticks_(is_due ? read_in_order() : 0) {}

  [[nodiscard]] bool is_running() const { return start_ticks_ != 0; }

  [[gnu::always_inline, nodiscard]] uint64_t elapsed_ticks() const {
    const uint64_t end_ticks = read_in_order();
    const uint64_t reading_ticks = read_in_order() - end_ticks;
    return std::max(end_ticks - start_ticks_, reading_ticks) - reading_ticks;
  }

 private:
  // The processor would otherwise read the counter while the code before it still runs.
  [[gnu::always_inline, nodiscard]] uint64_t read_in_order() const {
    fence();
    const uint64_t ticks = read_ticks(kind_);
    fence();
    return ticks;
  }

  static void fence() {
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#endif
  }

  format::ClockKind kind_;
  uint64_t start_ticks_;
};

struct Clock {
  format::ClockKind kind;
  format::ClockPair calibration;
  double ticks_per_ns = 1;  // To a ten-thousandth. A reader works out a closer one.

  /// The first call waits a millisecond, so that any later pair gives the tick rate.
  static const Clock& get();

  [[nodiscard]] format::ClockPair read_pair() const;
};

}  // namespace opscope::record
