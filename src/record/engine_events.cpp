// The events that come from the torch adapter: operators, backward nodes and allocations.
#include <array>

#include "record/collectives.h"
#include "record/events.h"
#include "record/thread_state.h"

namespace opscope::record {
namespace {

using format::Level;

std::string_view view_of(Text text) { return {text.data, text.size}; }

[[gnu::hot, gnu::flatten]] void begin_schema_operator(const void* key, const void* schema,
                                                      NameOfSchema name) noexcept {
  at_level(Level::kOps, [=](ThreadState& state, ThreadWriter& writer) {
    writer.begin_operator(key, state.names.find(NameCache::fingerprint(schema), [=] {
      return Recorder::get().intern(view_of(name(schema)));
    }));
  });
}

[[gnu::hot, gnu::flatten]] void begin_operator(const void* key, Text name) noexcept {
  at_level(Level::kOps, [=](ThreadState& state, ThreadWriter& writer) {
    writer.begin_operator(key, state.name_id(view_of(name)));
  });
}

[[gnu::hot, gnu::flatten]] void begin_node(const void* key, Text name,
                                           const NodeOrigin& origin) noexcept {
  at_level(Level::kModules, [&](ThreadState& state, ThreadWriter& writer) {
    writer.begin_node(key, state.name_id(view_of(name)), origin);
  });
}

[[gnu::hot, gnu::flatten]] void end_call(const void* key) noexcept {
  ThreadWriter* writer = t_state != nullptr ? t_state->only_writer : nullptr;
  if (writer == nullptr || !writer->end_call(key)) [[unlikely]] {
    end_span(key);
  }
}

SourceFinder g_sources = {[] { return uint64_t{0}; }, [] { return SourceLine(); }, nullptr};

[[gnu::noinline, gnu::hot]] NameId find_source(ThreadState& state) {
  const SourceLine line = g_sources.users_line();
  if (line.fingerprint == 0) return {};
  if (!state.lines) state.lines = std::make_unique<NameCache>();
  return state.lines->find(line.fingerprint,
                           [&] { return Recorder::get().intern(g_sources.text(line)); });
}

NameId find_parameters(ThreadState& state, const DescribedCall& call) {
  if (call.schema == nullptr) return {};
  return state.names.find(mix(NameCache::fingerprint(call.schema)), [&] {
    std::array<char, format::kMaxArgumentBytes> text;
    return Recorder::get().intern(
        {text.data(), call.parameters(call.schema, text.data(), text.size())});
  });
}

struct OperatorSite {
  NameId name;
  NameId source;
};

[[gnu::noinline]] void write_signature(ThreadState& state, ThreadWriter& writer, size_t slot,
                                       OperatorSite site, const void* key,
                                       const DescribedCall& call) {
  std::array<char, format::kMaxArgumentBytes> bytes;
  const size_t size = call.arguments(key, bytes.data());
  writer.write_signature({slot, site.name, find_parameters(state, call), site.source},
                         {bytes.data(), size});
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void begin_call(ThreadState& state, ThreadWriter& writer,
                                                          const void* key,
                                                          const DescribedCall& call) {
  const uint64_t identity = call.schema != nullptr ? NameCache::fingerprint(call.schema)
                                                   : NameCache::fingerprint(view_of(call.name));
  const uint64_t position = g_sources.position();
  NameId source = {};
  if (!writer.is_still_at(position)) {
    state.note_sequence(writer);  // So that the nodes made until now keep the line before.
    source = find_source(state);
  }
  // Made without the name's id, so that the two lookups below miss the cache at the same time.
  const uint64_t site =
      mix(identity ^ (state.names_version << 32U | static_cast<uint64_t>(source)));
  const NameId name =
      state.names.find(identity, [&] { return Recorder::get().intern(view_of(call.name)); });
  writer.begin_call(key, mix(site ^ call.arguments_fingerprint), name, [&](size_t slot) {
    write_signature(state, writer, slot, {name, source}, key, call);
  });
  writer.set_position(position);
}

[[gnu::hot]] void begin_described_operator(const void* key, const DescribedCall& call) noexcept {
  at_level(Level::kOps, [&](ThreadState& state, ThreadWriter& writer) {
    const Level level =
        &writer == state.only_writer ? state.only_level : writer.session().step_state().level;
    if (level == Level::kShapes) [[likely]] {
      begin_call(state, writer, key, call);
    } else {  // Another session asked for the arguments.
      writer.begin_operator(key, state.name_id(view_of(call.name)));
    }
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
    const format::StepState step_state = writer.session().step_state();
    if (options.memory && step_state.step < options.steps.end) action(writer, step_state.level);
  });
}

void allocated(const void* address, size_t bytes, int device, bool predates) noexcept {
  const bool is_due = t_state != nullptr && --t_state->allocations_to_timing <= 0;
  const ShortTimer timer(Clock::get().kind, is_due);
  with_memory([=](ThreadWriter& writer, Level level) {
    writer.write(format::AllocateRecord{reinterpret_cast<uintptr_t>(address), bytes, device + 1,
                                        predates || level == Level::kOff});
  });
  if (!is_due) return;
  const int32_t distance = add_timing_at(Level::kModules, timer.elapsed_counts(),
                                         [](auto&&...) { return format::Cost::kAllocation; });
  if (t_state != nullptr) t_state->allocations_to_timing = distance;
}

void freed(const void* address, int device) noexcept {
  with_memory([=](ThreadWriter& writer, Level) {
    writer.write(format::FreeRecord{reinterpret_cast<uintptr_t>(address), device + 1});
  });
}

int32_t timed(const void* key, uint64_t counts) noexcept {
  return add_timing_at(Level::kModules, counts, [key](const ThreadWriter& writer, Level level) {
    return writer.cost_of(key, level);
  });
}

}  // namespace

const EngineEvents& engine_events() {
  static const EngineEvents events = {begin_schema_operator,
                                      []() noexcept { Recorder::forget_addresses(); },
                                      begin_operator,
                                      begin_node,
                                      end_call,
                                      [](const void* key, Text name, bool asynchronous) noexcept {
                                        begin_scope(key, view_of(name), asynchronous);
                                      },
                                      end_scope,
                                      begin_described_operator,
                                      node_described,
                                      allocated,
                                      freed,
                                      timed,
                                      Clock::get().kind,
                                      begin_collective,
                                      end_collective,
                                      collective_issued,
                                      begin_wait,
                                      end_wait};
  return events;
}

void set_source_finder(const SourceFinder& finder) { g_sources = finder; }

}  // namespace opscope::record
