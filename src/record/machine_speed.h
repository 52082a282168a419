// Times a fixed loop and page faults, so that a comparison of two recordings can tell a slower
// machine from slower code.
#pragma once

#include <cstdint>
#include <vector>

namespace opscope::record {

class MachineSpeed {
 public:
  /// Takes some microseconds, if it is time to. True each time that the timings have doubled.
  bool measure_if_due(uint64_t now_ticks);
  /// The loop's mean time. It is timed now if it has been too seldom.
  uint64_t mean_ps();

 private:
  void measure();

  std::vector<uint64_t> counts_;  // An even sample of the timings.
  uint64_t timings_ = 0;
  uint64_t due_ticks_ = 0;
};

/// The time to touch a new page and to give it back, or zero if none can be had. Takes
/// some tenths of a millisecond.
uint64_t measure_page_fault_ps();

}  // namespace opscope::record
