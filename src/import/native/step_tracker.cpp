#include "import/native/step_tracker.h"

#include <utility>

namespace opscope::native {
namespace {

constexpr uint64_t kLongestPreemptionNs = uint64_t{1}
                                          << 40U;  // Keeps a damaged file's sums in range.

}  // namespace

StepTracker::StepTracker(const Recording& recording, Batch& out)
    : recording_(recording),
      out_(out),
      window_{recording.file.start_info().first_step, recording.file.start_info().end_step},
      step_{.kind = EventKind::kStep, .start_ns = recording.start_ns, .step_info = {}} {
  const Level level = window_.first == 0 ? recording.first_level : Level::kOff;
  set_level(step_.start_ns, {.level = static_cast<format::Level>(level)});
  if (recording.process.dropped_ns > 0)
    kept_from_ns_ = step_.start_ns + recording.process.dropped_ns;
  begin_step(step_.start_ns);
}

void StepTracker::set_level(int64_t now_ns, format::StepState state) {
  const bool is_kept = now_ns - recording_.start_ns >= recording_.process.dropped_detail_ns &&
                       recording_.detail.admits(step_.step, step_.step);
  Level& level = step_.step_info.level = static_cast<Level>(state.level);
  if (!is_kept) level = std::min(level, Level::kSteps);
  step_.coverage = level == Level::kSteps ? Coverage::kPhasesOnly
                   : state.is_sample      ? Coverage::kSample
                                          : Coverage::kOwnStep;
}

void StepTracker::begin_step(int64_t now_ns) {
  Event& begin = out_.events.emplace_back(step_);
  begin.start_ns = now_ns;
  begin.kind = EventKind::kStepBegin;
  if (kept_from_ns_ != INT64_MAX || !window_.admits(step_.step))
    begin.step_info.level = Level::kOff;
}

void StepTracker::leave_dropped_time() {
  saw_start_ = false;
  step_.start_ns = std::exchange(kept_from_ns_, INT64_MAX);
  begin_step(step_.start_ns);
}

void StepTracker::move_on(int64_t now_ns, format::StepState next, bool completes) {
  step_.end_ns = now_ns;
  step_.step_info.complete = completes && saw_start_;
  out_.events.push_back(step_);
  step_ = {.kind = EventKind::kStep, .start_ns = now_ns, .step = next.step, .step_info = {}};
  set_level(now_ns, next);
  begin_step(now_ns);
}

void StepTracker::begin_request(int64_t now_ns, uint32_t thread, uint64_t step) {
  advance(now_ns);
  if (is_in_dropped_time() || step_.step_info.level == Level::kOff) return;
  Event& begin = out_.add(EventKind::kRequestBegin, thread, now_ns);
  begin.step = step;
  begin.coverage = step_.coverage;
  begin.step_info = {.level = step_.step_info.level, .complete = true, .is_request = true};
  requests_[thread] = begin;
}

void StepTracker::end_step(int64_t now_ns, uint32_t thread, format::StepRecord record) {
  const auto next = format::StepState::unpack(record.step_state);
  const bool is_provisional = record.definite_step_plus_one != 0;
  const auto preempted_ns = static_cast<int64_t>(record.preempted_ns % kLongestPreemptionNs);
  if (!recording_.counts(record) || (is_provisional && next.step == step_.step)) {
    // It ends no step; but the recorder did obey it.
    if (is_provisional) step_.step_info.preempted_ns += preempted_ns;
    if ((next.level == format::Level::kOff) != (step_.step_info.level == Level::kOff)) {
      move_on(now_ns, {.step = step_.step, .level = next.level, .is_sample = next.is_sample},
              false);
    } else if (is_provisional || recording_.process.budget != 0) {
      const Coverage before = step_.coverage;
      set_level(now_ns, next);
      if (step_.coverage != before) begin_step(now_ns);
    }
    return;
  }
  auto request = requests_.extract(thread);
  Event& ended = request ? request.mapped() : step_;
  ended.thread = thread;
  ended.step_info.samples = record.samples;
  ended.step_info.preempted_ns += preempted_ns;
  if (const auto kind = recording_.named_kinds.find(record.kind);
      kind != recording_.named_kinds.end()) {
    ended.id = kind->second;
    ended.step_info.has_named_kind = true;
  }
  if (request) {
    ended.kind = EventKind::kRequestEnd;
    ended.end_ns = now_ns;
    out_.events.push_back(ended);
  }
  move_on(now_ns, next, next.step == step_.step + 1);
  saw_start_ = true;
}

void StepTracker::resume(int64_t now_ns, format::StepState step_state) {
  if (!recording_.counts({step_state.pack()}) || step_state.step <= step_.step) return;
  move_on(now_ns, step_state, false);
  saw_start_ = false;
}

void StepTracker::finish(int64_t now_ns) {
  advance(now_ns);
  move_on(now_ns, {.step = step_.step}, false);
}

}  // namespace opscope::native
