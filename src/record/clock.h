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

/// A tick is 32 counts of the TSC, or about 10 ns, so that most times between records fit a byte.
inline constexpr unsigned kTscTickBits = 5;

/// With `dropped_bits` of zero, it gives the clock's own counts instead.
inline uint64_t read_ticks([[maybe_unused]] format::ClockKind kind,
                           [[maybe_unused]] unsigned dropped_bits = kTscTickBits) {
#if defined(__x86_64__)
  if (kind == format::ClockKind::kTsc) [[likely]] {
    return __builtin_ia32_rdtsc() >> dropped_bits;
  }
#endif
  return static_cast<uint64_t>(read_clock_ns(CLOCK_MONOTONIC));
}

/// Times a few dozen nanoseconds of code, together with one reading of the clock.
class ShortTimer {
 public:
  /// One that is not due costs a branch.
  [[gnu::always_inline]] ShortTimer(format::ClockKind kind, bool is_due)
      : kind_(kind), start_counts_(is_due ? read_in_order() : 0) {}

  [[nodiscard]] bool is_running() const { return start_counts_ != 0; }

  [[gnu::always_inline, nodiscard]] uint64_t elapsed_counts() const {
    return std::max(read_in_order(), start_counts_) - start_counts_;
  }

 private:
  // The processor would otherwise read the counter while the code before it still runs.
  [[gnu::always_inline, nodiscard]] uint64_t read_in_order() const {
    fence();
    const uint64_t counts = read_ticks(kind_, 0);
    fence();
    return counts;
  }

  static void fence() {
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#endif
  }

  format::ClockKind kind_;
  uint64_t start_counts_;
};

struct Clock {
  format::ClockKind kind;
  format::ClockPair calibration;
  double ticks_per_ns = 1;  // To a ten-thousandth. A reader works out a closer one.

  /// The first call waits a millisecond, so that any later pair gives the tick rate.
  static const Clock& get();

  [[nodiscard]] double counts_to_ns(uint64_t counts) const {
    const unsigned bits = kind == format::ClockKind::kTsc ? kTscTickBits : 0;
    return static_cast<double>(counts) / (ticks_per_ns * (1U << bits));
  }

  [[nodiscard]] format::ClockPair read_pair() const;
};

}  // namespace opscope::record
