#include "record/thread_state.h"

#include <pthread.h>

#include <algorithm>

#include "record/events.h"

namespace opscope::record {
namespace {

using format::Level;

pthread_key_t exit_key() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* state) {
      t_state = nullptr;
      delete static_cast<ThreadState*>(state);
    });
    return made;
  }();
  return key;
}

/// Null if this thread has none.
ThreadWriter* writer_of(const Session& session) {
  if (t_state == nullptr) return nullptr;
  for (const auto& writer : t_state->writers) {
    if (&writer->session() == &session) return writer.get();
  }
  return nullptr;
}

}  // namespace

[[gnu::noinline]] ThreadState* attach() noexcept {
  try {
    if (t_state == nullptr) {
      t_state = new ThreadState;
      pthread_setspecific(exit_key(), t_state);
    }
    ThreadState& state = *t_state;
    const RecorderState now = Recorder::get().attach();
    if (!now.sessions.empty()) format::unblock_sigbus();
    std::vector<std::unique_ptr<ThreadWriter>> writers;
    for (const auto& session : now.sessions) {
      const auto kept = std::find_if(state.writers.begin(), state.writers.end(), [&](auto& writer) {
        return writer && &writer->session() == session.get();
      });
      writers.push_back(kept != state.writers.end() ? std::move(*kept)
                                                    : std::make_unique<ThreadWriter>(session));
    }
    state.writers = std::move(writers);
    const bool is_usual = now.sessions.size() == 1 &&
                          now.sessions[0]->step_state().source != format::StepSource::kParent;
    state.only_writer = is_usual ? state.writers[0].get() : nullptr;
    state.only_level = is_usual ? now.sessions[0]->step_state().level : Level::kOff;
    if (std::exchange(state.names_version, now.names_version) != now.names_version) {
      state.names.clear();
      state.lines.reset();
    }
    state.engine = now.engine;
    if (now.engine != nullptr) state.engine_thread = now.engine->thread_id();
    state.generation = now.generation;
    return &state;
  } catch (const std::exception&) {
    if (t_state != nullptr) *t_state = {};
    return nullptr;  // Out of memory. The next event tries again.
  }
}

[[gnu::noinline]] void advance_to_leader(Session& session) {
  const format::StepState before = session.step_state();
  if (Recorder::get().follow_leader(session))
    write_step(session, before, {session.step_state().pack()});
}

void attach_thread() noexcept { current(); }

void write_step(const Session& session, format::StepState before,
                format::StepRecord record) noexcept {
  const auto next = format::StepState::unpack(record.step_state);
  const bool outside = before.level == Level::kOff && next.level == Level::kOff;
  ThreadWriter* writer = writer_of(session);
  if (writer == nullptr || (outside && before.source == next.source)) return;
  writer->write_step(record, before.level == Level::kOff || next.step <= 1);
}

void write_root_call(const Session& session, uint32_t call_class, const RootCall& call) noexcept {
  if (ThreadWriter* writer = writer_of(session))
    writer->for_steps().write_root_call(call_class, call);
}

void detach_thread(const Session& session) noexcept {
  if (t_state == nullptr) return;
  t_state->only_writer = nullptr;
  std::erase_if(t_state->writers,
                [&](const auto& writer) { return &writer->session() == &session; });
}

void forget_thread() noexcept {
  if (t_state == nullptr) return;
  t_state = nullptr;
  pthread_setspecific(exit_key(), nullptr);
}

}  // namespace opscope::record
