#include "attribution/kind_tracker.h"

namespace opscope::attribution {

bool KindTracker::add_call(Event& call) {
  StepWork& work = open_.of(process_, call.step);
  Event& last = work.last_calls[call.thread];
  if (call.root_call.is_auxiliary) {
    if (last.id == kNoKind || last.root_call.with_gradients != call.root_call.with_gradients) {
      return false;
    }
    call.id = last.id;
  }
  if (last.id == call.id)
    call.root_call.lead_ns = std::max<int64_t>(0, call.start_ns - last.end_ns);
  last = call;
  add_root_call(work.times, call);
  return true;
}

void KindTracker::end_step(Event& step) {
  const StepWork work = open_.take(process_, step);
  if (step.id != kNoKind) return;
  if (work.trains) {
    step.id = kTrain;
  } else if (step.step_info.complete && !work.times.empty()) {
    step.id = std::ranges::max_element(work.times, {}, &KindTime::ns)->kind;
  }
}

}  // namespace opscope::attribution
