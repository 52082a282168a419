// The events that come from the torch adapter: operators, backward nodes and allocations.
#include <array>

#include "record/events.h"
#include "record/thread_state.h"

namespace opscope::record {
namespace {

using trace::Kind;
using trace::Level;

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

void set_source_finder(const SourceFinder& finder) { g_sources = finder; }

}  // namespace opscope::record
