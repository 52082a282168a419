#include "import/native/step_tracker.h"

#include <utility>

namespace opscope::native {

StepTracker::StepTracker(const Recording& recording, Batch& out)
    : out_(out),
      source_(recording.process.step_source),
      window_{recording.file.start_info().first_step, recording.file.start_info().end_step},
      step_{
          .kind = EventKind::kStep,
          .start_ns = recording.start_ns,
          .step_info = {0, 0, window_.first == 0 ? recording.process.level : Level::kOff, false}} {
  if (recording.process.dropped_ns > 0)
    kept_from_ns_ = step_.start_ns + recording.process.dropped_ns;
  begin_step();
}

bool StepTracker::is_overridden(format::StepState step_state) const {
  return static_cast<StepSource>(step_state.source) < source_;
}

void StepTracker::begin_step() {
  Event& begin = out_.events.emplace_back(step_);
  begin.kind = EventKind::kStepBegin;
  if (kept_from_ns_ != INT64_MAX || !window_.admits(step_.step))
    begin.step_info.level = Level::kOff;
}

void StepTracker::leave_dropped_time() {
  saw_start_ = false;
  step_.start_ns = std::exchange(kept_from_ns_, INT64_MAX);
  begin_step();
}

void StepTracker::move_on(int64_t now_ns, uint64_t number, format::Level level, bool completes) {
  step_.end_ns = now_ns;
  step_.step_info.complete = completes && saw_start_;
  out_.events.push_back(step_);
  step_ = {.kind = EventKind::kStep,
           .start_ns = now_ns,
           .step = number,
           .step_info = {0, 0, static_cast<Level>(level), false}};
  begin_step();
}

void StepTracker::end_step(int64_t now_ns, uint32_t thread, format::StepRecord record) {
  const auto next = format::StepState::unpack(record.step_state);
  if (is_overridden(next)) {
    // It ends no step; but the recorder did obey it.
    if ((next.level == format::Level::kOff) != (step_.step_info.level == Level::kOff)) {
      move_on(now_ns, step_.step, next.level, false);
    }
    return;
  }
  step_.thread = thread;
  step_.step_info.samples = record.samples;
  step_.step_info.preempted_ns = static_cast<int64_t>(record.preempted_ns % INT64_MAX);
  move_on(now_ns, next.step, next.level, next.step == step_.step + 1);
  saw_start_ = true;
}

void StepTracker::resume(int64_t now_ns, format::StepState step_state) {
  if (is_overridden(step_state) || step_state.step <= step_.step) return;
  move_on(now_ns, step_state.step, step_state.level, false);
  saw_start_ = false;
}

void StepTracker::finish(int64_t now_ns) {
  advance(now_ns);
  move_on(now_ns, step_.step, format::Level::kOff, false);
}

}  // namespace opscope::native
