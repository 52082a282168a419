// Follows a recording's step marks, and decides which stretches of time a report covers.
#pragma once

#include "attribution/attributor.h"
#include "model/model.h"

namespace opscope::attribution {

class StepTracker {
 public:
  /// Reports the steps that `filter` admits. Records before `whole_from_ns` may have been dropped.
  StepTracker(Process& process, Attributor& attributor, Observer& observer, StepFilter filter,
              int64_t start_ns, int64_t whole_from_ns, Level first_level);

  /// Call before each event.
  void advance(int64_t now_ns) {
    if (waiting_ && now_ns >= whole_from_ns_) [[unlikely]] {
      leave_dropped_time();
    }
  }

  void mark(int64_t now_ns, uint32_t thread, format::Progress progress, uint64_t samples,
            int64_t preempted_ns = 0);
  /// Catches up with the step that a chunk's header names, where marks are missing before it.
  void resume(int64_t now_ns, format::Progress progress);
  void finish(int64_t now_ns);

 private:
  [[nodiscard]] bool is_reporting() const;
  void leave_dropped_time();
  void move_on(int64_t now_ns, uint64_t number, Level level, bool completes);

  Process& process_;
  Attributor& attributor_;
  Observer& observer_;
  StepFilter filter_;
  int64_t whole_from_ns_;
  bool waiting_;
  bool saw_start_;
  Step step_;
};

}  // namespace opscope::attribution
