#include "attribution/kind_tracker.h"

namespace opscope::attribution {

bool KindTracker::add_call(Event& call) {
  StepWork& work = open_.of(process_, call.step);
  const auto found = std::ranges::find(work.last_calls, call.thread, &LastCall::thread);
  LastCall& last =
      found != work.last_calls.end() ? *found : work.last_calls.emplace_back(LastCall{call.thread});
  if (call.root_call.is_auxiliary) {
    if (last.kind == kNoKind || last.with_gradients != call.root_call.with_gradients) return false;
    call.id = last.kind;
  }
  if (last.kind == call.id)
    call.root_call.lead_ns = std::max<int64_t>(0, call.start_ns - last.end_ns);
  last = {call.thread, call.id, call.root_call.with_gradients, call.end_ns};
  add_root_call(work.times, call);
  return true;
}

void KindTracker::end_step(Event& step) {
  open_.finish(process_, step, [&step](const StepWork& work) {
    if (step.id != kNoKind) return;
    if (work.trains) {
      step.id = kTrain;
    } else if (step.step_info.complete && !work.times.empty()) {
      step.id = std::ranges::max_element(work.times, {}, &KindTime::ns)->kind;
    }
  });
}

}  // namespace opscope::attribution
