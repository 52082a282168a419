#include "record/events.h"

#include <pthread.h>

#include <algorithm>

#include "record/name_cache.h"
#include "record/preemption.h"
#include "record/recorder.h"
#include "record/thread_writer.h"

namespace opscope::record {
namespace {

using trace::Kind;
using trace::Level;

struct ThreadState {
  uint64_t generation = 0;
  // The usual case, kept short: one session, which counts its own steps.
  ThreadWriter* only_writer = nullptr;
  Level only_level = Level::kOff;
  const Engine* engine = nullptr;
  uint64_t engine_thread = 0;
  std::vector<std::unique_ptr<ThreadWriter>> writers;
  uint64_t names_version = 0;
  NameCache names;
  std::unique_ptr<NameCache> lines;  // Made at level shapes.

  NameId name_id(std::string_view name) {
    return names.find(NameCache::fingerprint(name),
                      [name] { return Recorder::get().intern(name); });
  }

  [[gnu::noinline, gnu::hot]] void note_sequence(ThreadWriter& writer) const {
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
    const bool is_usual = now.sessions.size() == 1 &&
                          now.sessions[0]->progress().source != trace::StepSource::kParent;
    state.only_writer = is_usual ? state.writers[0].get() : nullptr;
    state.only_level = is_usual ? now.sessions[0]->progress().level : Level::kOff;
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

template <class Action>
[[gnu::noinline, gnu::cold]] void at_level_slowly(Level level, Action action) {
  ThreadState* state = current();
  if (state == nullptr) return;
  for (const auto& writer : state->writers) {
    Session& session = writer->session();
    if (session.is_behind_leader()) catch_up(session);
    if (session.progress().level >= level) action(*state, *writer);
  }
}

/// Calls `action` with each of this thread's writers whose session is at `level` or above.
template <class Action>
[[gnu::always_inline]] inline void at_level(Level level, Action action) noexcept {
  try {
    ThreadState* state = t_state;
    if (state != nullptr && state->generation == Recorder::generation() &&
        state->only_writer != nullptr) [[likely]] {
      if (state->only_level >= level) action(*state, *state->only_writer);
    } else {
      at_level_slowly(level, action);
    }
  } catch (const std::exception&) {
    // Out of memory. The reader counts the span as unfinished, or never sees it.
  }
}

template <class Action>
[[gnu::noinline, gnu::cold]] void each_writer_slowly(ThreadState& state, Action action) {
  for (const auto& writer : state.writers) action(state, *writer);
}

/// For ends, which need not attach: a writer that this thread does not have yet has nothing open.
template <class Action>
[[gnu::always_inline]] inline void each_writer(Action action) {
  ThreadState* state = t_state;
  if (state == nullptr) return;
  if (state->only_writer != nullptr) [[likely]] {
    action(*state, *state->only_writer);
  } else {
    each_writer_slowly(*state, action);
  }
}

std::string_view view_of(Text text) { return {text.data, text.size}; }

[[gnu::hot]] void begin_schema_operator(const void* key, const void* schema,
                                        NameOfSchema name) noexcept {
  at_level(Level::kOps, [=](ThreadState& state, ThreadWriter& writer) {
    writer.begin(key, Kind::kOperator, state.names.find(NameCache::fingerprint(schema), [=] {
      return Recorder::get().intern(view_of(name(schema)));
    }));
  });
}

[[gnu::hot]] void begin_operator(const void* key, Text name) noexcept {
  at_level(Level::kOps, [=](ThreadState& state, ThreadWriter& writer) {
    writer.begin(key, Kind::kOperator, state.name_id(view_of(name)));
  });
}

[[gnu::hot]] void begin_node(const void* key, Text name, const NodeOrigin& origin) noexcept {
  at_level(
      Level::kModules, [&](ThreadState & state,
                           ThreadWriter & writer) __attribute__((always_inline)) {
        writer.begin(key, Kind::kNode, state.name_id(view_of(name)), origin.forward_thread,
                     static_cast<uint64_t>(origin.sequence) + 1, origin.pass + 1, origin.hooks);
        writer.set_owns_nodes(origin.makes_nodes);
      });
}

SourceFinder g_sources = {[] { return uint64_t{0}; }, [] { return SourceLine(); }, nullptr};

NameId find_source(ThreadState& state) {
  const SourceLine line = g_sources.users_line();
  if (line.fingerprint == 0) return {};
  if (!state.lines) state.lines = std::make_unique<NameCache>();
  return state.lines->find(line.fingerprint,
                           [&] { return Recorder::get().intern(g_sources.text(line)); });
}

NameId find_parameters(ThreadState& state, const DescribedCall& call) {
  if (call.schema == nullptr) return {};
  return state.names.find(NameCache::mix(NameCache::fingerprint(call.schema)), [&] {
    std::array<char, trace::kMaxArgumentBytes> text;
    return Recorder::get().intern(
        {text.data(), call.parameters(call.schema, text.data(), text.size())});
  });
}

[[gnu::hot]] void begin_described_operator(const void* key, const DescribedCall& call) noexcept {
  at_level(Level::kOps, [&](ThreadState& state, ThreadWriter& writer) {
    const uint64_t identity = call.schema != nullptr ? NameCache::fingerprint(call.schema)
                                                     : NameCache::fingerprint(view_of(call.name));
    const NameId name =
        state.names.find(identity, [&] { return Recorder::get().intern(view_of(call.name)); });
    if (&writer != state.only_writer ? writer.session().progress().level < Level::kShapes
                                     : state.only_level < Level::kShapes) {
      writer.begin(key, Kind::kOperator, name);
      return;
    }
    const uint64_t position = g_sources.position();
    NameId source = {};
    if (!writer.is_still_at(position)) {
      state.note_sequence(writer);  // So that the nodes made until now keep the line before.
      source = find_source(state);
    }
    const uint64_t ids = static_cast<uint64_t>(name) << 32U | static_cast<uint64_t>(source);
    const std::string_view arguments = view_of(call.arguments);
    writer.begin_call(
        key, NameCache::mix(NameCache::mix(identity ^ ids) ^ NameCache::fingerprint(arguments)),
        name, [&] { return find_parameters(state, call); }, source, arguments);
    writer.set_position(position);
  });
}

void node_described() noexcept {
  at_level(Level::kShapes,
           [](ThreadState&, ThreadWriter& writer) { writer.set_position(g_sources.position()); });
}

/// Blocks are followed before a session's window too, since they may still be live in it.
template <class Action>
void with_memory(Action action) {
  at_level(Level::kOff, [&](ThreadState&, ThreadWriter& writer) {
    const Options& options = writer.session().options();
    const trace::Progress progress = writer.session().progress();
    if (options.memory && progress.step < options.steps.end) action(writer, progress.level);
  });
}

void allocated(const void* address, size_t bytes, int device, bool predates) noexcept {
  with_memory([=](ThreadWriter& writer, Level level) {
    writer.write(Kind::kAllocate, reinterpret_cast<uintptr_t>(address), bytes, device + 1,
                 predates || level == Level::kOff);
  });
}

void freed(const void* address, int device) noexcept {
  with_memory([=](ThreadWriter& writer, Level) {
    writer.write(Kind::kFree, reinterpret_cast<uintptr_t>(address), device + 1);
  });
}

/// Begins a span that autograd nodes can belong to.
template <class Id, class... Names>
[[gnu::always_inline]] inline void begin_owner(const void* key, Kind kind, Id id,
                                               Names... names) noexcept {
  at_level(
      Level::kModules, [&](ThreadState & state, ThreadWriter & writer)
                           __attribute__((always_inline)) {
                             state.note_sequence(writer);
                             writer.begin(key, kind, id, state.name_id(names)...);
                           });
}

}  // namespace

const EngineEvents& engine_events() {
  static constexpr EngineEvents kEvents = {
      begin_schema_operator,
      []() noexcept { Recorder::forget_addresses(); },
      begin_operator,
      begin_node,
      end_span,
      [](const void* key, Text name, bool asynchronous) noexcept {
        begin_scope(key, view_of(name), asynchronous);
      },
      end_scope,
      begin_described_operator,
      node_described,
      allocated,
      freed};
  return kEvents;
}

[[gnu::hot]] bool wants_modules() noexcept {
  bool wanted = false;
  at_level(Level::kModules, [&](ThreadState&, ThreadWriter&) { wanted = true; });
  return wanted;
}

[[gnu::hot]] void begin_module(const void* key, ModuleId module) noexcept {
  begin_owner(key, Kind::kModule, module);
}

void note_inputs(std::span<void* const> tensors) noexcept {
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    if (state.engine == nullptr) return;
    std::array<char, trace::kMaxArgumentBytes> bytes;
    const size_t size =
        state.engine->describe_tensors(tensors.data(), tensors.size(), bytes.data());
    writer.write_text(Kind::kInputs, {bytes.data(), size});
  });
}

void begin_method(const void* key, ModuleId module, std::string_view method) noexcept {
  begin_owner(key, Kind::kModule, module, method);
}

void begin_phase(const void* key, trace::Phase phase) noexcept {
  begin_owner(key, Kind::kPhase, phase);
}

void begin_compile_phase(const void* key, std::string_view name) noexcept {
  if (Recorder::is_active()) begin_owner(key, Kind::kPhase, trace::Phase::kCompile, name);
}

void note_compilation(trace::Note note, std::string_view text) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    writer.write(Kind::kNote, note, state.name_id(text));
  });
}

[[gnu::hot]] void end_span(const void* key) noexcept {
  each_writer([key](ThreadState& state, ThreadWriter& writer) {
    if (writer.is_in_owner()) [[unlikely]] {
      state.note_sequence(writer);
    }
    writer.end(key);
  });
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

void set_source_finder(const SourceFinder& finder) { g_sources = finder; }

void attach_thread() noexcept { current(); }

void mark_step(const Session& session, trace::Progress before, uint64_t samples) noexcept {
  const trace::Progress progress = session.progress();
  const bool outside = before.level == Level::kOff && progress.level == Level::kOff;
  if (t_state == nullptr || (outside && before.source == progress.source)) return;
  for (const auto& writer : t_state->writers) {
    if (&writer->session() != &session) continue;
    const bool fresh = before.level == Level::kOff || before.step == 0;
    writer->write(Kind::kStep, progress.pack(), samples, take_preempted_ns(fresh));
  }
}

void detach_thread(const Session& session) noexcept {
  if (t_state == nullptr) return;
  t_state->only_writer = nullptr;
  std::erase_if(t_state->writers,
                [&](const auto& writer) { return &writer->session() == &session; });
}

void abandon_thread() noexcept {
  if (t_state == nullptr) return;
  t_state = nullptr;
  pthread_setspecific(exit_key(), nullptr);
}

}  // namespace opscope::record
