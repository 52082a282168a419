// What the kernel counts for a thread, which tells a step that the machine held up from one that
// the program made slow.
#pragma once

#include <cstdint>

namespace opscope::record {

struct ThreadUsage {
  int64_t preempted_ns = 0;  // It was ready to run, and did not.
  int64_t page_faults = 0;   // Minor ones, which read nothing from a disk.
  int64_t wall_ns = 0;       // In which these were counted. Zero if nothing was read.
};

/// Only one thread may use it.
class ThreadUsageMeter {
 public:
  /// Since the last call. Zero if the count is to start `fresh`.
  ThreadUsage take(bool fresh);

 private:
  struct Reading {
    int64_t wall_ns;
    int64_t cpu_ns;  // Zero if it was not read.
    int64_t blocks;  // Zero on a system that does not count them.
    int64_t page_faults;
  };

  struct RunQueue {
    int64_t waited_ns;
    int64_t away_since_ns;
  };

  int64_t take_queued_ns(int64_t away_ns);
  void note_wait(int64_t queued_ns, int64_t step_ns);

  Reading reading_ = {};
  RunQueue queue_ = {};
  int64_t shared_until_ns_ = 0;  // Until then, the core counts as shared with other programs.
};

/// In all the life of the calling thread.
int64_t read_page_faults();

}  // namespace opscope::record
