// Follows a recording's step records, and sends where each step begins and ends. A stretch that was
// not recorded, or not kept, has level kOff.
#pragma once

#include "import/native/recording.h"
#include "model/observer.h"

namespace opscope::native {

class StepTracker {
 public:
  StepTracker(const Recording& recording, Batch& out);

  /// Call before each event.
  void advance(int64_t now_ns) {
    if (now_ns >= kept_from_ns_) [[unlikely]] {
      leave_dropped_time();
    }
  }

  [[nodiscard]] bool is_in_dropped_time() const { return kept_from_ns_ != INT64_MAX; }

  /// If not, the step is read from the streams of steps.
  [[nodiscard]] bool has_detail() const { return step_.coverage != Coverage::kPhasesOnly; }

  void begin_request(int64_t now_ns, uint32_t thread, uint64_t step);
  void end_step(int64_t now_ns, uint32_t thread, format::StepRecord record);
  /// Catches up with the step that a chunk's header names, where records are missing before it.
  void resume(int64_t now_ns, format::StepState step_state);
  void finish(int64_t now_ns);

 private:
  void begin_step(int64_t now_ns);
  void set_level(int64_t now_ns, format::StepState state);
  void leave_dropped_time();
  void move_on(int64_t now_ns, format::StepState next, bool completes);

  const Recording& recording_;
  Batch& out_;
  StepFilter window_;
  int64_t kept_from_ns_ = INT64_MAX;  // Records before this may have been dropped. Then no limit.
  bool saw_start_ = true;
  Event step_;
  std::map<uint32_t, Event> requests_;  // Those that are open, by thread.
};

}  // namespace opscope::native
