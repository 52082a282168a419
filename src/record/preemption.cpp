#include "record/preemption.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "record/clock.h"

namespace opscope::record {
namespace {

// A reading is two system calls, too much for steps of microseconds.
constexpr int64_t kLeastReadingGapNs = 1'000'000;

struct ThreadUsage {
  int64_t wall_ns;
  int64_t cpu_ns;
  int64_t blocks;  // Zero on a system that does not count them.
};

thread_local ThreadUsage t_usage;

}  // namespace

int64_t take_preempted_ns(bool fresh) {
  const int64_t wall_ns = read_clock_ns(CLOCK_MONOTONIC);
  rusage usage{};
  if (wall_ns - t_usage.wall_ns < kLeastReadingGapNs || getrusage(RUSAGE_THREAD, &usage) != 0)
    return 0;
  const ThreadUsage now{wall_ns, read_clock_ns(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw};
  const ThreadUsage before = std::exchange(t_usage, now);
  if (fresh || before.blocks == 0 || before.blocks != now.blocks) return 0;
  return std::max<int64_t>(0, now.wall_ns - before.wall_ns - (now.cpu_ns - before.cpu_ns));
}

}  // namespace opscope::record
