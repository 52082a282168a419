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

}  // namespace

[[gnu::hot]] bool wants_modules() noexcept {
  bool wanted = false;
  at_level(Level::kModules, [&](ThreadState&, ThreadWriter&) { wanted = true; });
  return wanted;
}

[[gnu::hot, gnu::flatten]] void begin_module(const void* key, ModuleId module) noexcept {
  begin_owner([=](ThreadState&, ThreadWriter& writer) { writer.begin_module(key, module, {}); });
}

TokenInputs note_inputs(std::span<void* const> tensors) noexcept {
  TokenInputs inputs;
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    if (state.engine == nullptr) return;
    std::array<char, format::kMaxArgumentBytes> bytes;
    const size_t size =
        state.engine->describe_tensors(tensors.data(), tensors.size(), bytes.data());
    writer.write_text(format::InputsRecord{}, {bytes.data(), size});
    inputs = TokenInputs::of({bytes.data(), size});
  });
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
          .start_ticks = wants_modules() ? read_ticks(Clock::get().kind) : 0};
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
  begin_owner([=](ThreadState&, ThreadWriter& writer) { writer.begin_phase(key, phase, {}); });
}

void begin_compile_phase(const void* key, std::string_view name) noexcept {
  if (!Recorder::is_active()) return;
  begin_owner([=](ThreadState& state, ThreadWriter& writer) {
    writer.begin_phase(key, format::Phase::kCompile, state.name_id(name));
  });
}

void note_compilation(format::Note note, std::string_view text) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    writer.write(format::NoteRecord{note, state.name_id(text)});
  });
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
  begin_owner([&](ThreadState&, ThreadWriter& writer) { writer.enter_call_site(graph, site); });
}

void note_graph_node(uint64_t node, uint64_t original) noexcept {
  if (!Recorder::is_active()) return;
  at_level(Level::kModules, [=](ThreadState&, ThreadWriter& writer) {
    writer.write(format::GraphNodeRecord{node, original});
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

}  // namespace opscope::record
