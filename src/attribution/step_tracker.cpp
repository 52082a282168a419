#include "attribution/step_tracker.h"

#include <utility>

namespace opscope::attribution {

StepTracker::StepTracker(Process& process, Attributor& attributor, Observer& observer,
                         StepFilter filter, int64_t start_ns, int64_t whole_from_ns,
                         Level first_level)
    : process_(process),
      attributor_(attributor),
      observer_(observer),
      filter_(filter),
      whole_from_ns_(whole_from_ns),
      waiting_(whole_from_ns > start_ns),
      saw_start_(!waiting_),
      step_{.level = first_level, .start_ns = start_ns} {
  attributor_.cut(start_ns, step_.number, is_reporting());
}

bool StepTracker::is_reporting() const {
  return !waiting_ && step_.level != Level::kOff && filter_.admits(step_.number);
}

void StepTracker::leave_dropped_time() {
  waiting_ = false;
  saw_start_ = false;
  step_.start_ns = whole_from_ns_;
  attributor_.cut(whole_from_ns_, step_.number, is_reporting());
}

void StepTracker::move_on(int64_t now_ns, uint64_t number, Level level, bool completes) {
  const bool was_reporting = is_reporting();
  Step ended = std::exchange(step_, {.number = number, .level = level, .start_ns = now_ns});
  attributor_.cut(now_ns, step_.number, is_reporting());
  if (!was_reporting) return;
  ended.end_ns = now_ns;
  ended.complete = completes && saw_start_;
  process_.wall_ns += ended.end_ns - ended.start_ns;
  observer_.on_step(ended);
}

void StepTracker::mark(int64_t now_ns, uint32_t thread, format::Progress progress, uint64_t samples,
                       int64_t preempted_ns) {
  if (progress.source < process_.step_source) {
    // Overridden later, so it ends no step; but the recorder did obey it.
    if ((progress.level == Level::kOff) != (step_.level == Level::kOff)) {
      move_on(now_ns, step_.number, progress.level, false);
    }
    return;
  }
  step_.thread = thread;
  step_.samples = samples;
  step_.preempted_ns = preempted_ns;
  move_on(now_ns, progress.step, progress.level, progress.step == step_.number + 1);
  saw_start_ = true;
}

void StepTracker::resume(int64_t now_ns, format::Progress progress) {
  if (progress.source < process_.step_source || progress.step <= step_.number) return;
  move_on(now_ns, progress.step, progress.level, false);
  saw_start_ = false;
}

void StepTracker::finish(int64_t now_ns) {
  advance(now_ns);
  process_.last_step = step_.number;
  move_on(now_ns, step_.number, Level::kOff, false);
}

}  // namespace opscope::attribution
