#include "record/events.h"

#include <array>

#include "record/thread_state.h"

namespace opscope::record {
namespace {

using format::Level;

/// Begins a span that autograd nodes can belong to.
template <class Begin>
[[gnu::always_inline]] inline void begin_owner(Begin begin) noexcept {
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    state.note_sequence(writer);
    begin(state, writer);
  });
}

/// Calls `action` with the writer of steps of each session that has a budget.
template <class Action>
void with_step_writers(Action action) noexcept {
  at_level(Level::kSteps, [&](ThreadState& state, ThreadWriter& writer) {
    if (ThreadWriter* steps = writer.step_writer()) action(state, *steps);
  });
}

template <class Begin>
void begin_phase_in_both(Begin begin) noexcept {
  with_step_writers(begin);
  begin_owner(begin);
}

bool wants(Level level) noexcept {
  bool wanted = false;
  at_level(level, [&](ThreadState&, ThreadWriter&) { wanted = true; });
  return wanted;
}

/// Of a timer from time_module().
[[gnu::always_inline]] inline void end_module_timing(format::Cost cost, const ShortTimer& timer) {
  if (!timer.is_running()) [[likely]] {
    return;
  }
  const int32_t distance =
      add_timing_at(Level::kModules, timer.elapsed_counts(), [=](auto&&...) { return cost; });
  if (t_state != nullptr) t_state->modules_to_timing = distance;
}

}  // namespace

[[gnu::hot, gnu::flatten]] bool wants_modules() noexcept { return wants(Level::kModules); }

[[gnu::hot]] ShortTimer time_module() noexcept {
  const bool is_due = t_state != nullptr && --t_state->modules_to_timing <= 0;
  return {is_due ? Clock::get().kind : format::ClockKind(), is_due};
}

void add_timing(format::Cost cost, const ShortTimer& timer) noexcept {
  add_timing_at(Level::kSteps, timer.elapsed_counts(), [=](auto&&...) { return cost; });
}

void note_recorder_time(uint64_t start_ticks) noexcept {
  const format::RecorderTimeRecord record{read_ticks(Clock::get().kind) - start_ticks};
  at_level(Level::kSteps,
           [=](ThreadState&, ThreadWriter& writer) { writer.for_steps().write(record); });
}

bool is_in_backward_pass() noexcept {
  const ThreadState* state = current();
  return state != nullptr && state->engine != nullptr && state->engine->is_in_backward_pass();
}

void begin_forward(const void* key) noexcept {
  with_step_writers([=](ThreadState&, ThreadWriter& writer) { writer.begin_forward(key); });
}

[[gnu::hot, gnu::flatten]] void begin_module(const void* key, ModuleId module) noexcept {
  begin_owner([=](ThreadState&, ThreadWriter& writer) { writer.begin_module(key, module, {}); });
}

[[gnu::hot]] void begin_module(const void* key, ModuleId module, const ShortTimer& timer) noexcept {
  begin_module(key, module);
  end_module_timing(format::Cost::kModule, timer);
}

TokenInputs note_inputs(std::span<void* const> tensors) noexcept {
  TokenInputs inputs;
  const auto write = [&](ThreadState& state, ThreadWriter& writer) {
    if (state.engine == nullptr) return;
    std::array<char, format::kMaxArgumentBytes> bytes;
    const size_t size =
        state.engine->describe_tensors(tensors.data(), tensors.size(), bytes.data());
    writer.write_text(format::InputsRecord{}, {bytes.data(), size});
    inputs = TokenInputs::of({bytes.data(), size});
  };
  with_step_writers(write);
  at_level(Level::kModules, write);
  return inputs;
}

RootCall begin_root_call(CallClass call_class, ModuleRole role, bool may_end_step) noexcept {
  const ThreadState* state = current();
  if (state == nullptr || state->engine == nullptr || state->engine->is_grad_enabled()) {
    call_class.flags |= format::kWithGradients;
    Recorder::get().training_may_begin();
  }
  return {.call_class = call_class,
          .role = role,
          .may_end_step = may_end_step,
          .epoch = Recorder::epoch(),
          .start_ticks = wants(Level::kSteps) ? read_ticks(Clock::get().kind) : 0};
}

void end_root_call(RootCall call) noexcept {
  call.end_ticks = read_ticks(Clock::get().kind);
  try {
    Recorder::get().root_returned(call);
  } catch (const std::exception&) {
    // Out of memory. The call has no kind, and ends no step.
  }
}

void begin_method(const void* key, ModuleId module, std::string_view method) noexcept {
  begin_owner([=](ThreadState& state, ThreadWriter& writer) {
    writer.begin_module(key, module, state.name_id(method));
  });
}

void begin_phase(const void* key, format::Phase phase) noexcept {
  const ShortTimer timer(Clock::get().kind, true);
  begin_phase_in_both(
      [=](ThreadState&, ThreadWriter& writer) { writer.begin_phase(key, phase, {}); });
  add_timing(format::Cost::kPhase, timer);
}

void begin_compile_phase(const void* key, std::string_view name) noexcept {
  if (!Recorder::is_active()) return;
  begin_phase_in_both([=](ThreadState& state, ThreadWriter& writer) {
    writer.begin_phase(key, format::Phase::kCompile, state.name_id(name));
  });
}

void note_compilation(format::Note note, std::string_view text) noexcept {
  if (!Recorder::is_active()) return;
  const auto write = [&](ThreadState& state, ThreadWriter& writer) {
    writer.write(format::NoteRecord{note, state.name_id(text)});
  };
  with_step_writers(write);
  at_level(Level::kModules, write);
}

void note_compiled_call(bool begins) noexcept {
  at_level(Level::kModules, [=](ThreadState&, ThreadWriter& writer) {
    writer.write(format::CompiledCallRecord{begins});
  });
}

void begin_region(const void* key, const Region& region) noexcept {
  begin_owner([&](ThreadState&, ThreadWriter& writer) { writer.begin_region(key, region); });
}

[[gnu::hot, gnu::flatten]] void enter_call_site(const CallSites& graph, uint64_t site) noexcept {
  const ShortTimer timer = time_module();
  begin_owner([&](ThreadState&, ThreadWriter& writer) { writer.enter_call_site(graph, site); });
  end_module_timing(format::Cost::kCallSite, timer);
}

void note_graph_node(uint64_t node, uint64_t original) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kModules, [=](ThreadState&, ThreadWriter& writer) {
    writer.write(format::GraphNodeRecord{node, original});
  });
}

void note_out_of_memory(std::string_view message) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kSteps, [=](ThreadState& state, ThreadWriter& writer) {
    writer.for_steps().write(format::OutOfMemoryRecord{state.name_id(message)});
  });
}

[[gnu::hot, gnu::noinline]] void end_span(const void* key) noexcept {
  each_writer([key](ThreadState& state, ThreadWriter& writer) {
    if (writer.is_in_owner()) [[unlikely]] {
      state.note_sequence(writer);
    }
    const bool may_be_phase = !writer.is_in_call();
    writer.end(key);
    if (may_be_phase && writer.step_writer() != nullptr) [[unlikely]] {
      writer.step_writer()->end(key);
    }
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

}  // namespace opscope::record
