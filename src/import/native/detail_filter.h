// Says which steps of a recording with a budget are read with their modules and operators. The
// others are read from the streams of steps alone.
#pragma once

#include "format/file_reader.h"
#include "model/observer.h"

namespace opscope::native {

class DetailFilter {
 public:
  DetailFilter() = default;
  explicit DetailFilter(const format::FileReader& file);

  /// Leaves evenly spread runs of these steps, if their detail would take long to read.
  void thin_out(const format::FileReader& file, StepFilter steps);

  /// What came before has been overwritten. Zero if nothing has.
  [[nodiscard]] uint64_t kept_from_ticks() const { return kept_from_ticks_; }
  /// Whether it admits any step from the first to the last.
  [[nodiscard]] bool admits(uint64_t first_step, uint64_t last_step) const;

 private:
  uint64_t kept_from_ticks_ = 0;
  // The first `run_steps_` of every `period_steps_` are read, if that is not zero.
  uint64_t first_step_ = 0;
  uint64_t run_steps_ = 0;
  uint64_t period_steps_ = 0;
};

}  // namespace opscope::native
