#include "record/events.h"

#include <pthread.h>

#include <algorithm>

#include "record/name_cache.h"
#include "record/recorder.h"
#include "record/thread_writer.h"

namespace opscope::record {
namespace {

using trace::Kind;
using trace::Level;

struct ThreadState {
  uint64_t generation = 0;
  std::vector<std::unique_ptr<ThreadWriter>> writers;
  const Engine* engine = nullptr;
  uint64_t engine_thread = 0;
  std::shared_ptr<Definitions> definitions;  // Keeps the cached names' text alive.
  NameCache names;

  NameId name_id(std::string_view name) {
    return names.find(
        name, [this](std::string_view text) { return Recorder::get().intern(*definitions, text); });
  }

  void note_sequence(ThreadWriter& writer) const {
    if (engine != nullptr) writer.note_sequence(engine_thread, engine->next_sequence());
  }
};

// A plain pointer, freed through a pthread key: callbacks can fire after a thread's C++
// thread-locals have been destroyed.
thread_local ThreadState* t_state = nullptr;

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

[[gnu::noinline]] ThreadState* attach() noexcept {
  try {
    if (t_state == nullptr) {
      t_state = new ThreadState;
      pthread_setspecific(exit_key(), t_state);
    }
    ThreadState& state = *t_state;
    const Attachment now = Recorder::get().attach();
    std::vector<std::unique_ptr<ThreadWriter>> writers;
    for (const auto& session : now.sessions) {
      const auto kept = std::find_if(state.writers.begin(), state.writers.end(), [&](auto& writer) {
        return writer && &writer->session() == session.get();
      });
      writers.push_back(kept != state.writers.end() ? std::move(*kept)
                                                    : std::make_unique<ThreadWriter>(session));
    }
    state.writers = std::move(writers);
    if (state.definitions != now.definitions) state.names.clear();
    state.definitions = now.definitions;
    state.engine = now.engine;
    if (now.engine != nullptr) state.engine_thread = now.engine->thread_id();
    state.generation = now.generation;
    return &state;
  } catch (const std::exception&) {
    if (t_state != nullptr) t_state->writers.clear();
    return nullptr;  // Out of memory. The next event tries again.
  }
}

[[gnu::always_inline]] inline ThreadState* current() {
  ThreadState* state = t_state;
  if (state != nullptr && state->generation == Recorder::generation()) [[likely]] {
    return state;
  }
  return attach();
}

[[gnu::noinline]] void catch_up(Session& session) {
  const trace::Progress before = session.progress();
  if (Recorder::get().follow_leader(session)) mark_step(session, before, 0);
}

/// Calls `action` with each of this thread's writers whose session is at `level` or above.
template <class Action>
[[gnu::always_inline]] inline void at_level(Level level, Action action) noexcept {
  ThreadState* state = current();
  if (state == nullptr) return;
  try {
    for (const auto& writer : state->writers) {
      Session& session = writer->session();
      if (session.is_behind_leader()) [[unlikely]] {
        catch_up(session);
      }
      if (session.progress().level >= level) action(*state, *writer);
    }
  } catch (const std::exception&) {
    // Out of memory. The reader counts the span as unfinished, or never sees it.
  }
}

void begin_operator(const void* key, const char* name) noexcept {
  at_level(Level::kOps, [&](ThreadState& state, ThreadWriter& writer) {
    writer.begin(key, Kind::kOperator, state.name_id(name));
  });
}

// Ends do not attach: a writer that this thread does not have yet has nothing open.
void end_operator(const void* key) noexcept {
  if (const ThreadState* state = t_state) {
    for (const auto& writer : state->writers) writer->end(key);
  }
}

void begin_node(const void* key, const char* name, const NodeOrigin& origin) noexcept {
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    state.note_sequence(writer);
    writer.begin(key, Kind::kNode, state.name_id(name), origin.forward_thread,
                 static_cast<uint64_t>(origin.sequence) + 1, origin.pass + 1, origin.hooks);
  });
}

}  // namespace

const EngineEvents& engine_events() {
  static constexpr EngineEvents kEvents = {
      begin_operator,
      end_operator,
      begin_node,
      end_span,
      [](const void* key, const char* name, bool asynchronous) noexcept {
        begin_scope(key, name, asynchronous);
      },
      end_scope};
  return kEvents;
}

bool wants_modules() noexcept {
  bool wanted = false;
  at_level(Level::kModules, [&](ThreadState&, ThreadWriter&) { wanted = true; });
  return wanted;
}

void begin_module(const void* key, ModuleId module) noexcept {
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    state.note_sequence(writer);
    writer.begin(key, Kind::kModule, module);
  });
}

void begin_phase(const void* key, trace::Phase phase) noexcept {
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    state.note_sequence(writer);
    writer.begin(key, Kind::kPhase, phase);
  });
}

void end_span(const void* key) noexcept {
  if (const ThreadState* state = t_state) {
    for (const auto& writer : state->writers) {
      if (!writer->has_open_spans()) continue;
      state->note_sequence(*writer);
      writer->end(key);
    }
  }
}

void begin_scope(const void* key, std::string_view name, bool asynchronous) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    writer.begin_scope(key, state.name_id(name), asynchronous);
  });
}

void end_scope(const void* key) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kOff, [&](ThreadState&, ThreadWriter& writer) { writer.end_scope(key); });
}

void refresh_thread() noexcept {
  if (t_state != nullptr || Recorder::is_active()) current();
}

void mark_step(const Session& session, trace::Progress before, uint64_t samples) noexcept {
  const trace::Progress progress = session.progress();
  const bool outside = before.level == Level::kOff && progress.level == Level::kOff;
  if (t_state == nullptr || (outside && before.source == progress.source)) return;
  for (const auto& writer : t_state->writers) {
    if (&writer->session() == &session) writer->write(Kind::kStep, progress.pack(), samples);
  }
}

void abandon_thread() noexcept {
  if (t_state == nullptr) return;
  t_state = nullptr;
  pthread_setspecific(exit_key(), nullptr);
}

}  // namespace opscope::record
