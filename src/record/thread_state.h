// What a thread keeps between events, and how an event finds the writers that want it.
#pragma once

#include <memory>
#include <vector>

#include "record/name_cache.h"
#include "record/recorder.h"
#include "record/thread_writer.h"

namespace opscope::record {

struct ThreadState {
  uint64_t generation = 0;
  // The usual case, kept short: one session, which counts its own steps.
  ThreadWriter* only_writer = nullptr;
  format::Level only_level = format::Level::kOff;
  // Events until the next one is timed.
  int32_t modules_to_timing = 0;
  int32_t allocations_to_timing = 0;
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
inline thread_local ThreadState* t_state = nullptr;

/// Brings this thread's state up to date with the sessions. Null if memory has run out.
ThreadState* attach() noexcept;
/// Moves a follower on to its leader's step.
void advance_to_leader(Session& session);

[[gnu::always_inline]] inline ThreadState* current() {
  ThreadState* state = t_state;
  if (state != nullptr && state->generation == Recorder::generation()) [[likely]] {
    return state;
  }
  return attach();
}

template <class Action>
[[gnu::noinline, gnu::cold]] void at_level_slowly(format::Level level, Action action) {
  ThreadState* state = current();
  if (state == nullptr) return;
  for (const auto& writer : state->writers) {
    Session& session = writer->session();
    if (session.is_behind_leader()) advance_to_leader(session);
    if (session.step_state().level >= level) action(*state, *writer);
  }
}

/// Calls `action` with each of this thread's writers whose session is at `level` or above.
template <class Action>
[[gnu::always_inline]] inline void at_level(format::Level level, Action action) noexcept {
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

/// Gives a timing to the sessions that recorded its event. `cost_of(writer, level)` is its kind.
/// Returns how many events the next one to time is away.
template <class CostOf>
[[gnu::noinline]] int32_t add_timing_at(format::Level level, uint64_t counts,
                                        CostOf cost_of) noexcept {
  const double ns = Clock::get().counts_to_ns(counts);
  int32_t distance = 64;
  at_level(level, [&](ThreadState&, ThreadWriter& writer) {
    if (writer.take_has_recorder_time()) {  // It would count twice.
      distance = 1;
      return;
    }
    Session& session = writer.session();
    const format::Cost cost = cost_of(writer, session.step_state().level);
    distance = session.costs().add(cost, ns, has_factor(cost) ? writer.outermost_call() : NameId());
    if (session.costs().take_turn_to_write()) Recorder::get().write_costs(session);
  });
  return distance;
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

}  // namespace opscope::record
