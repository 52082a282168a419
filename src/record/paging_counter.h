// Counts a thread's page faults between its events, and the pages that the heap gains and loses, so
// that a reader can tell where they were. That takes a system call now and then, so it is done only
// while steps have many faults.
#pragma once

#include <cstdint>

#include "format/records.h"
#include "record/thread_usage.h"

namespace opscope::record {

class PagingCounter {
 public:
  explicit PagingCounter(double fault_ns) : fault_ns_(fault_ns) {}

  /// Whether to count in the steps that follow.
  bool is_wanted_after(const ThreadUsage& step);

  [[nodiscard]] bool is_due(uint64_t now_ticks) const { return now_ticks >= due_ticks_; }
  /// Since the last call.
  format::PagingRecord take(uint64_t now_ticks);

 private:
  double fault_ns_;
  int steps_left_ = 0;
  uint64_t due_ticks_ = 0;
  int64_t faults_ = 0;
  int64_t heap_end_page_ = 0;
  int64_t highest_end_page_ = 0;
};

}  // namespace opscope::record
