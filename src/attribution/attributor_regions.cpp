// The part of the Attributor that follows compiled graphs. A region, or the backward node that it
// made, is one owner of time, whose context moves from call site to call site.
#include <algorithm>
#include <utility>

#include "attribution/attributor.h"

namespace opscope::attribution {

void Attributor::note_compiled_call(Thread& thread, const Event& event) {
  if (!thread.compiling.empty()) return;
  if (thread.break_in_slice != 0) charge(thread, event.start_ns);
  thread.graph_break = thread.break_in_slice = 0;
  thread.compiled_since_ns = event.start_ns;
}

void Attributor::begin_region(Thread& thread, const Event& event) {
  const Region& region = process_.regions[event.id];
  Owner owner = thread.owners.back();
  const bool recomputes = owner.direction == Direction::kBackward;
  if (region.resumes != 0) thread.graph_break = thread.break_in_slice = region.resumes;
  PlacedRegion& placed = regions_.place(event.id, owner.context, thread.graph_break, recomputes);
  if (recomputes) owner.direction = Direction::kRecompute;
  OpenGraph graph{&placed, serial_, owner.activity};
  if (region.is_entry && region.resumes == 0 && region.wrappers != kNoModule) {
    // Where operators are recorded, the guards have a range. Elsewhere they follow the last record.
    const int64_t since_ns = std::max(thread.owner_since_ns, thread.compiled_since_ns);
    charge(thread, thread.guards_since_ns >= since_ns ? thread.guards_since_ns
                                                      : std::max(since_ns, thread.call_since_ns));
    thread.break_in_slice = placed.graph_break;
    charge_to(thread, event.start_ns, placed.wrappers, owner.direction,
              activity_in(graph, placed.wrappers));
  }
  charge(thread, event.start_ns);
  push_owner(thread, event, {event.kind, owner.direction, owner.activity, false, owner.context});
  thread.stack.back().is_incomplete = event.begin.predates;
  thread.graphs.push_back(std::move(graph));
  thread.graphs.back().has_span.resize(placed.contexts.size());
}

Activity Attributor::activity_in(const OpenGraph& graph, ContextIndex context) {
  return context != kOutside && graph.activity == Activity::kOther ? Activity::kForward
                                                                   : graph.activity;
}

const PlacedSite* Attributor::current_site(const Thread& thread) {
  return thread.is_in_graph() ? thread.graphs.back().site : nullptr;
}

SequenceMap::Owner Attributor::owner_of_new_nodes(const Thread& thread) {
  const Owner& owner = thread.owners.back();
  if (owner.kind != EventKind::kRegion) return {owner.context, thread.source};
  const OpenGraph& graph = thread.graphs.back();
  if (graph.site != nullptr) return {owner.context, thread.source};
  const bool has_sites = graph.region->region->wrappers != kNoModule;
  return {graph.region->owner, 0, has_sites ? graph.region : nullptr};
}

void Attributor::charge_graph(Thread& thread, int64_t now_ns) {
  const OpenGraph& graph = thread.graphs.back();
  const Owner& owner = thread.owners.back();
  const Signature* signature = graph.site != nullptr ? graph.site->signature.get() : nullptr;
  if (signature == nullptr || !signature->origin) {
    if (graph.site == nullptr && graph.has_begun) thread.break_in_slice = graph.region->graph_break;
    return charge_to(thread, now_ns, owner.context, owner.direction, owner.activity);
  }
  signature->origin->split(now_ns - thread.owner_since_ns, [&](ContextIndex context, int64_t ns) {
    const size_t before = out_->events.size();
    charge_to(thread, thread.owner_since_ns + ns, context, owner.direction,
              activity_in(graph, context));
    if (out_->events.size() != before) out_->events.back().signature = signature;
  });
}

Event& Attributor::begin_layer(Thread& thread, ContextIndex context, int64_t now_ns) {
  OpenGraph& graph = thread.graphs.back();
  return graph.spans.emplace_back(Event{.kind = EventKind::kModule,
                                        .direction = thread.owners.back().direction,
                                        .activity = activity_in(graph, context),
                                        .coverage = step_begin_.coverage,
                                        .id = contexts_.all()[context].module,
                                        .thread = thread.index,
                                        .context = context,
                                        .start_ns = now_ns,
                                        .step = step_,
                                        .begin = {}});
}

// A compiler reorders and fuses, so one call of a module may have several spans.
void Attributor::move_to_layers(Thread& thread, std::span<const uint32_t> layers, int64_t now_ns) {
  OpenGraph& graph = thread.graphs.back();
  const auto kept =
      static_cast<size_t>(std::ranges::mismatch(layers, graph.layers).in1 - layers.begin());
  for (; graph.spans.size() > kept; graph.spans.pop_back()) {
    if (reporting_) out_->events.emplace_back(graph.spans.back()).end_ns = now_ns;
  }
  for (const uint32_t layer : layers.subspan(kept)) {
    begin_layer(thread, graph.region->contexts[layer], now_ns).begin.resumes =
        graph.has_span[layer];
    graph.has_span[layer] = true;
  }
  graph.layers = layers;
}

void Attributor::move_to_site(Thread& thread, const PlacedSite* site, int64_t now_ns) {
  OpenGraph& graph = thread.graphs.back();
  Owner& owner = thread.owners.back();
  const auto set_context = [&](ContextIndex context) {
    owner.context = context;
    owner.activity = activity_in(graph, context);
  };
  // Only now is it known that the graph has sites, as one that a CUDA graph replays has not.
  if (!std::exchange(graph.has_begun, true)) set_context(graph.region->wrappers);
  charge(thread, now_ns);
  if (const uint64_t key = std::exchange(graph.kernel_call, 0); key != 0) {
    end_call(thread, now_ns, key);
  }
  graph.site = site;
  set_context(site != nullptr ? site->context : graph.region->wrappers);
  move_to_layers(thread, site != nullptr ? site->layers : std::span<const uint32_t>(), now_ns);
  if (site == nullptr) return;
  const Level level = step_begin_.step_info.level;
  if (level == Level::kShapes) thread.source = site->source;
  if (site->kernel == 0 || level < Level::kOps) return;
  graph.kernel_call = ++serial_;
  const Event kernel{.id = site->kernel,
                     .thread = thread.index,
                     .start_ns = now_ns,
                     .begin = {.is_call_site = true}};
  Event& call = push_call(thread, kernel, serial_).span;
  call.signature = site->signature.get();
  if (level == Level::kShapes) call.source = site->source;
}

void Attributor::enter_call_site(Thread& thread, const Event& event) {
  if (!thread.compiling.empty()) return;
  const Owner& owner = thread.owners.back();
  if (!thread.is_in_graph()) {
    PlacedRegion* region = owner.as_node.owner.region;
    if (region == nullptr) return;  // Its forward was not recorded.
    thread.graphs.push_back({region, owner.serial, owner.activity});
    thread.graphs.back().has_span.resize(region->contexts.size());
  }
  PlacedRegion& region = *thread.graphs.back().region;
  if (region.region->wrappers == kNoModule) return;
  add_cost(thread, costs_.call_site_ns);
  move_to_site(thread, event.id == 0 ? nullptr : &regions_.place(region, event.id), event.start_ns);
}

void Attributor::end_graph(Thread& thread, int64_t now_ns, uint64_t serial) {
  if (thread.owners.back().serial != serial) {  // It ends before the spans inside it.
    std::erase_if(thread.graphs, [=](const OpenGraph& it) { return it.serial == serial; });
    return;
  }
  OpenGraph& graph = thread.graphs.back();
  const PlacedRegion& placed = *graph.region;
  const bool is_region = thread.owners.back().kind == EventKind::kRegion;
  graph.has_begun ? move_to_site(thread, nullptr, now_ns) : charge(thread, now_ns);
  // Modules that were fused into others, or optimised away, have been called all the same.
  const auto add_empty_span = [&](ContextIndex context) {
    begin_layer(thread, context, now_ns);
    move_to_layers(thread, {}, now_ns);
  };
  for (size_t layer = 1; is_region && layer < placed.contexts.size(); ++layer) {
    const ContextIndex outer = placed.contexts[placed.region->layers[layer].caller];
    if (!graph.has_span[layer] && placed.contexts[layer] != outer) {
      add_empty_span(placed.contexts[layer]);
    }
  }
  if (is_region && placed.wrappers != placed.contexts.front()) add_empty_span(placed.wrappers);
  if (is_region && placed.region->ends_with != 0) {
    thread.graph_break = thread.break_in_slice = placed.region->ends_with;
  }
  thread.graphs.pop_back();
}

}  // namespace opscope::attribution
