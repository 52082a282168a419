#include "record/thread_state.h"

#include <pthread.h>

#include <algorithm>

#include "record/events.h"
#include "record/preemption.h"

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
  if (Recorder::get().follow_leader(session)) write_step(session, before, 0);
}

void attach_thread() noexcept { current(); }

void write_step(const Session& session, format::StepState before, uint64_t samples) noexcept {
  const format::StepState step_state = session.step_state();
  const bool outside = before.level == Level::kOff && step_state.level == Level::kOff;
  if (t_state == nullptr || (outside && before.source == step_state.source)) return;
  for (const auto& writer : t_state->writers) {
    if (&writer->session() != &session) continue;
    const bool fresh = before.level == Level::kOff || before.step == 0;
    writer->write(format::StepRecord{step_state.pack(), samples, take_preempted_ns(fresh)});
  }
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
