#include "record/paging_counter.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "record/clock.h"

namespace opscope::record {
namespace {

// A diff flags no smaller change, and the recorder's own faults stay below it.
constexpr double kLeastShareOfStep = 0.02;
constexpr int kStepsCounted = 16;  // Faults often come only in every few steps.
constexpr double kPauseNs = 100'000;

}  // namespace

bool PagingCounter::is_wanted_after(const ThreadUsage& step) {
  if (static_cast<double>(step.page_faults) * fault_ns_ >
      static_cast<double>(step.wall_ns) * kLeastShareOfStep) {
    steps_left_ = kStepsCounted;
  } else if (step.wall_ns != 0 && steps_left_ != 0) {
    --steps_left_;
  }
  return steps_left_ != 0;
}

format::PagingRecord PagingCounter::take(uint64_t now_ticks) {
  due_ticks_ = now_ticks + static_cast<uint64_t>(kPauseNs * Clock::get().ticks_per_ns);
  const int64_t faults = std::exchange(faults_, read_page_faults());
  const int64_t end_page = reinterpret_cast<intptr_t>(sbrk(0)) / getpagesize();
  const int64_t last_page = std::exchange(heap_end_page_, end_page);
  const int64_t regained_pages = std::min(end_page, highest_end_page_) - last_page;
  highest_end_page_ = std::max(highest_end_page_, end_page);
  return {std::max<int64_t>(0, faults_ - faults), std::max<int64_t>(0, last_page - end_page),
          std::max<int64_t>(0, regained_pages)};
}

}  // namespace opscope::record
