#include "record/thread_usage.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "format/descriptor.h"
#include "record/clock.h"

namespace opscope::record {
namespace {

// A reading is two system calls, too much for steps of microseconds.
constexpr int64_t kLeastReadingGapNs = 1'000'000;
// The scheduler's own count costs more still. It cannot grow while the thread runs, so it is read
// only once the thread has been away this long, which is also the most that it can be off by.
constexpr int64_t kLeastAwayNs = 2'000'000;

/// How long the calling thread has waited for a core in all its life. Zero if that is not known.
int64_t read_queued_ns() {
  const format::Descriptor file(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC));
  std::array<char, 64> text{};
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : 0;
  const char* end = text.data() + std::max<ssize_t>(size, 0);
  const char* space = std::find(text.cbegin(), end, ' ');
  int64_t queued_ns = 0;
  if (space != end) std::from_chars(space + 1, end, queued_ns);
  return queued_ns;
}

}  // namespace

int64_t ThreadUsageMeter::take_queued_ns(int64_t away_ns) {
  queue_.away_since_ns += away_ns;
  if (queue_.away_since_ns < kLeastAwayNs) return 0;
  const RunQueue before = std::exchange(queue_, {read_queued_ns(), 0});
  if (before.waited_ns == 0) return 0;
  return std::clamp<int64_t>(queue_.waited_ns - before.waited_ns, 0, away_ns);
}

void ThreadUsageMeter::note_wait(int64_t queued_ns, int64_t step_ns) {
  constexpr int64_t kLeastWaitNs = 1'000'000;  // The recorder's own threads take less.
  constexpr int64_t kLeastSharedNs = 100'000'000;
  if (queued_ns < std::max(kLeastWaitNs, step_ns / 20)) return;
  shared_until_ns_ = reading_.wall_ns + std::max(kLeastSharedNs, 4 * step_ns);
}

ThreadUsage ThreadUsageMeter::take(bool fresh) {
  const int64_t start_ns = read_clock_ns(CLOCK_MONOTONIC);
  if (start_ns - reading_.wall_ns < kLeastReadingGapNs) return {};
  rusage usage{};
  if (getrusage(RUSAGE_THREAD, &usage) != 0) return {};
  // Asked for this, the scheduler notices a time slice that is over, and takes the core at once.
  // That wait is in the step that ends, so the wall time is read after it. On a shared core, asking
  // would move most waits to the ends of the steps.
  const int64_t cpu_ns = start_ns < shared_until_ns_ ? 0 : read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const Reading now{read_clock_ns(CLOCK_MONOTONIC), cpu_ns, usage.ru_nvcsw, usage.ru_minflt};
  const Reading before = std::exchange(reading_, now);
  const bool has_cpu_time = before.cpu_ns != 0 && now.cpu_ns != 0;
  const int64_t step_ns = now.wall_ns - before.wall_ns;
  const int64_t away_ns =
      has_cpu_time ? std::max<int64_t>(0, step_ns - (now.cpu_ns - before.cpu_ns)) : step_ns;
  const int64_t queued_ns = take_queued_ns(away_ns);
  note_wait(queued_ns, step_ns);
  if (fresh || before.wall_ns == 0) return {};
  // Unlike the scheduler's count, the time away includes what a virtual machine's host took.
  const bool was_ready = has_cpu_time && before.blocks != 0 && before.blocks == now.blocks;
  return {was_ready ? away_ns : queued_ns, now.page_faults - before.page_faults, step_ns};
}

int64_t read_page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

}  // namespace opscope::record
