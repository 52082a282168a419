// The part of the Recorder that ends steps and records root calls.
#include <optional>

#include "record/events.h"
#include "record/recorder.h"

namespace opscope::record {
namespace {

using format::StepRecord;
using format::StepSource;

thread_local GenerationTracker t_generation;

std::optional<StepRecord> end_automatic_step(Session& session, StepEnd end, bool by_optimizer) {
  if (end.steps == 0 || !session.accepts(StepSource::kAutomatic)) return std::nullopt;
  return session.end_step(StepSource::kAutomatic, end, by_optimizer);
}

}  // namespace

/// `end_step` returns a session's record if a step of it has ended.
template <class EndStep>
void Recorder::end_steps(EndStep end_step) {
  if (!is_active()) return;
  ShortTimer timer(Clock::get().kind, true);
  attach_thread();  // Attaching takes the lock, so it cannot wait until the mark is written.
  auto held = lock();
  bool has_ended = false;
  for (size_t i = 0; i < sessions_.size(); ++i) {
    const std::shared_ptr<Session> kept = sessions_[i];
    Session& session = *kept;
    const format::StepState before = session.step_state();
    const std::optional<StepRecord> record = end_step(ids_[i], session);
    if (!record) continue;
    has_ended = true;
    const format::StepState after = session.step_state();
    // Attaching to a device is slow, so it comes before the mark that opens a window.
    if (devices_ != nullptr && device_demand_ == DeviceDemand::kLater &&
        after.level != format::Level::kOff) {
      update_engine();
      held.unlock();
      notify_devices();
      held.lock();
      timer = {Clock::get().kind, true};
    }
    // Meanwhile another thread may have written a later mark.
    if (session.step_state().pack() == after.pack()) write_step(session, before, *record);
    session.measure_machine(engine_);
    if (after.level != before.level) ++generation_;
    if (record->definite_step_plus_one != 0 && after.level < session.options().level_in(after.step))
      has_provisional_level_ = true;
  }
  if (!has_ended) return;
  const DeviceDemand demand = device_demand_;
  update_engine();
  held.unlock();
  if (demand != device_demand_) notify_devices();
  add_timing(format::Cost::kStep, timer);
}

void Recorder::end_step(SessionId id, uint64_t samples, std::string_view kind) {
  end_steps([&](SessionId other, Session& session) -> std::optional<StepRecord> {
    if (other != id) return std::nullopt;
    StepRecord record = session.end_step(StepSource::kManual, {1}, false);
    record.samples = samples;
    if (!kind.empty()) record.kind = session.define_kind(definitions_.intern(kind, sessions_));
    return record;
  });
}

void Recorder::optimizer_created(const void* optimizer) {
  const std::lock_guard held(mutex_);
  optimizers_[optimizer] = ++optimizer_events_;
}

void Recorder::optimizer_stepped(const void* optimizer) {
  end_steps([&](SessionId, Session& session) {
    session.note_training();
    const auto found = optimizers_.find(optimizer);
    const uint64_t created = found != optimizers_.end() ? found->second : 0;
    return end_automatic_step(
        session, session.counter().optimizer_stepped(optimizer, created, ++optimizer_events_),
        true);
  });
}

void Recorder::optimizer_destroyed(const void* optimizer) {
  const std::lock_guard held(mutex_);
  optimizers_.erase(optimizer);
  for (const auto& session : sessions_) session->counter().forget_optimizer(optimizer);
}

void Recorder::record_root_call(Session& session, const RootCall& call, const CallClass* prefill) {
  if (call.start_ticks == 0 || session.step_state().level == format::Level::kOff) return;
  definitions_.require_module(call.call_class.module, session);
  if (prefill != nullptr) session.define_call_class(*prefill, format::kStartsGeneration);
  if (const uint32_t id = session.define_call_class(call.call_class)) {
    write_root_call(session, id, call);
  }
}

void Recorder::root_returned(RootCall call) {
  if (call.epoch != epoch()) return;
  const CallClass* prefill = t_generation.add(call);
  end_steps([&](SessionId, Session& session) -> std::optional<StepRecord> {
    const bool is_auxiliary = session.counter().is_auxiliary(call.role);
    RootCall own = call;
    if (is_auxiliary) own.call_class.flags |= format::kAuxiliary;
    record_root_call(session, own, prefill);
    if (is_auxiliary || !call.may_end_step) return std::nullopt;
    return end_automatic_step(session, session.counter().root_returned(call, !optimizers_.empty()),
                              false);
  });
}

void Recorder::training_may_begin() {
  if (!has_provisional_level_.load(std::memory_order_relaxed)) return;
  has_provisional_level_ = false;
  end_steps([](SessionId, Session& session) {
    return end_automatic_step(session, session.counter().training_may_begin(), false);
  });
}

void Recorder::write_costs(Session& session) {
  const std::lock_guard held(mutex_);
  session.write_costs();
}

ByCost Recorder::mean_timed_ns(SessionId id) {
  const std::lock_guard held(mutex_);
  for (size_t i = 0; i < sessions_.size(); ++i) {
    if (ids_[i] == id) return sessions_[i]->costs().mean_timed_ns();
  }
  return {};
}

void Recorder::note_training() {
  const auto held = lock();
  for (const auto& session : sessions_) session->note_training();
}

}  // namespace opscope::record
