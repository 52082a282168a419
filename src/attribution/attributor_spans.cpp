// The part of the Attributor that follows the spans of each thread.
#include <algorithm>
#include <functional>
#include <utility>

#include "attribution/attributor.h"

namespace opscope::attribution {
namespace {

/// By Phase.
constexpr std::array kPhaseActivities = {Activity::kBackward, Activity::kOptimizer,
                                         Activity::kData,     Activity::kData,
                                         Activity::kGc,       Activity::kCompile};

/// Modules and nodes that run for a dataset or a compiler stay part of that.
Activity within(Activity outer, Activity own) {
  const bool kept =
      outer == Activity::kData || outer == Activity::kGc || outer == Activity::kCompile;
  return kept ? outer : own;
}

// It may hold the freeing of the node's saved tensors. Two passes lie further apart.
constexpr int64_t kLongestNodeGapNs = 100'000;

/// Most of a call's cost is torch's, which comes before the call's first timestamp or after its
/// last.
constexpr int64_t part_inside(int64_t cost_ns) { return cost_ns / 4; }

NameIndex outermost_inside(const Event& call) {
  return call.outermost != 0 || call.kind == EventKind::kScope ? call.outermost : call.id;
}

/// The last element that satisfies `matches`, or the end.
template <class Vector, class Predicate>
auto find_last(Vector& items, Predicate matches) {
  for (auto it = items.end(); it != items.begin();) {
    if (matches(*--it)) return it;
  }
  return items.end();
}

}  // namespace

[[gnu::flatten]] void Attributor::add(std::span<const Event> events) {
  Thread* thread = nullptr;
  for (const Event& event : events) {
    if (thread == nullptr || thread->index != event.thread) [[unlikely]] {
      thread = &thread_of(event);
    }
    if (event.kind == EventKind::kEnd) {
      end(*thread, event);
    } else if (event.kind == EventKind::kOperator && event.begin.has_ended) {
      add_leaf(*thread, event);
    } else if (event.kind == EventKind::kOperator || event.kind == EventKind::kNode ||
               event.kind == EventKind::kModule || event.kind == EventKind::kPhase ||
               event.kind == EventKind::kCompile || event.kind == EventKind::kActivity ||
               event.kind == EventKind::kRegion || event.kind == EventKind::kUnknownSpan) {
      begin_span(*thread, event);
    } else {
      add_other(*std::exchange(thread, event.kind == EventKind::kThreadEnd ? nullptr : thread),
                event);
    }
  }
}

void Attributor::begin_span(Thread& thread, const Event& event) {
  StackEntry& entry = thread.stack.emplace_back(StackEntry{++serial_});
  if (event.kind == EventKind::kCompile) {
    begin_compile_phase(thread, event);
  } else if (!thread.compiling.empty() || event.kind == EventKind::kUnknownSpan) {
    return;  // A compiler runs modules and operators on fake tensors, which are not the program's.
  } else if (event.kind == EventKind::kOperator) {
    entry.is_call = true;
    push_call(thread, event, serial_);
    if (event.signature != nullptr) describe(thread, event);
  } else if (event.kind == EventKind::kNode) {
    begin_node(thread, event);
  } else if (event.kind == EventKind::kModule) {
    add_cost(thread, costs_.module_ns / 2);
    begin_module(thread, event);
    add_cost(thread, costs_.module_ns / 2);
  } else if (event.kind == EventKind::kPhase) {
    add_cost(thread, costs_.phase_ns / 2);
    begin_phase(thread, event, static_cast<Phase>(event.id));
    add_cost(thread, costs_.phase_ns / 2);
  } else if (event.kind == EventKind::kRegion) {
    begin_region(thread, event);
    add_cost(thread, costs_.module_ns);
  } else {
    charge(thread, event.start_ns);
    const Owner& outer = thread.owners.back();
    const bool is_backward = event.activity == Activity::kBackward;
    push_owner(thread, event,
               {event.kind, is_backward ? Direction::kBackward : outer.direction,
                within(outer.activity, event.activity), false, outer.context});
  }
  if (event.begin.predates && entry.is_call) [[unlikely]] {
    thread.calls.back().reported = false;
    entry.is_incomplete = true;
  }
}

void Attributor::charge_to(Thread& thread, int64_t now_ns, ContextIndex context,
                           Direction direction, Activity activity) {
  const int64_t since_ns = std::exchange(thread.owner_since_ns, now_ns);
  if (now_ns <= since_ns) return;
  const NameIndex graph_break =
      activity == Activity::kGc ? 0 : std::exchange(thread.break_in_slice, 0);
  const int64_t recorder_ns = thread.recorder.place(now_ns - since_ns);
  const int64_t paging_ns = std::exchange(thread.recorder.unplaced_paging_ns, 0);
  if (activity == Activity::kForward || activity == Activity::kBackward) {
    thread.recorder.in_passes_ns += recorder_ns;
  }
  if (!reporting_) return;
  Event& slice = out_->add(EventKind::kSlice, thread.index, since_ns);
  slice.end_ns = now_ns;
  slice.direction = direction;
  slice.activity = activity;
  slice.context = context;
  slice.source = graph_break;
  slice.step = step_;
  slice.coverage = step_begin_.coverage;
  slice.recorder = {recorder_ns, 0, paging_ns};
}

void Attributor::charge(Thread& thread, int64_t now_ns) {
  const Owner& owner = thread.owners.back();
  if (thread.is_in_graph()) [[unlikely]] {
    return charge_graph(thread, now_ns);
  }
  if (thread.owners.size() == 1 && thread.break_in_slice == 0) {
    const int64_t since_ns = std::exchange(thread.owner_since_ns, now_ns);
    thread.recorder.unsliced_ns += thread.recorder.place(std::max<int64_t>(0, now_ns - since_ns));
    thread.recorder.unplaced_paging_ns = 0;
    return;
  }
  charge_to(thread, now_ns, owner.context, owner.direction, owner.activity);
}

int64_t Attributor::cost_of(const Event& call, bool is_nested) {
  if (call.kind == EventKind::kOperator) [[likely]] {
    if (call.begin.is_call_site) return 0;
    if (call.signature == nullptr) {
      return first_calls_.take_ns(call.id, costs_.first_call_ns[0]) +
             costs_.operator_ns[is_nested ? 1 : 0];
    }
    const NameIndex outermost = call.outermost != 0 ? call.outermost : call.id;
    const std::vector<float>& factors = process_.call_factors;
    const float factor = outermost < factors.size() ? factors[outermost] : 1;
    const auto usual_ns = static_cast<float>(costs_.call_ns[is_nested && call.source == 0 ? 1 : 0]);
    return first_calls_.take_ns(call.id, costs_.first_call_ns[1]) +
           static_cast<int64_t>(factor * usual_ns);
  }
  if (call.kind == EventKind::kScope) return costs_.scope_ns;
  const bool accumulates = call.begin.sequence == Event::Begin::kNoSequence;
  return (call.begin.pass != 0 ? costs_.node_ns : costs_.node_range_ns)[accumulates ? 1 : 0];
}

/// Of a call that begins inside `outer`, which may be null.
void Attributor::nest(Thread& thread, Event& span, Call* outer) {
  const Owner& owner = thread.owners.back();
  const bool is_nested = outer != nullptr && outer->span.kind != EventKind::kScope;
  if (outer != nullptr) span.outermost = outermost_inside(outer->span);
  const int64_t cost_ns = cost_of(span, is_nested);
  span.recorder = {0, part_inside(cost_ns), 0};
  // The rest of a node's has gone to the slice before it.
  thread.recorder.unplaced_ns += span.kind == EventKind::kNode ? part_inside(cost_ns) : cost_ns;
  hidden_.add(cost_ns);
  span.coverage = step_begin_.coverage;
  span.direction = owner.direction;
  span.activity = owner.activity;
  span.context = owner.context;
  span.step = step_;
  span.correlation = 0;
  if (outer != nullptr) {
    Event& it = outer->span;
    if (is_nested) span.source = it.source;
    it.recorder.self_ns += cost_ns - part_inside(cost_ns);
    it.self_ns += span.start_ns - thread.call_since_ns;
  }
  thread.call_since_ns = span.start_ns;
  if (span.id == guards_name_) [[unlikely]] {
    thread.guards_since_ns = span.start_ns;
  }
}

void Attributor::add_leaf(Thread& thread, const Event& event) {
  if (!thread.compiling.empty()) return;
  Event& span = out_->events.emplace_back(event);
  nest(thread, span, thread.calls.empty() ? nullptr : &thread.calls.back());
  span.self_ns = event.duration_ns();
  span.recorder.total_ns = span.recorder.self_ns = std::min(span.recorder.self_ns, span.self_ns);
  if (!thread.calls.empty()) thread.calls.back().span.recorder.total_ns += span.recorder.total_ns;
  thread.call_since_ns = event.end_ns;
  if (!reporting_) out_->events.pop_back();
}

Attributor::Call& Attributor::push_call(Thread& thread, const Event& event, uint64_t key) {
  Call& call = thread.calls.emplace_back(event, key, reporting_);
  nest(thread, call.span, thread.calls.size() > 1 ? &call - 1 : nullptr);
  return call;
}

void Attributor::pop_call(Thread& thread, int64_t now_ns, std::vector<Call>::iterator call) {
  const int64_t own_ns = now_ns - std::exchange(thread.call_since_ns, now_ns);
  const bool is_innermost = &*call == &thread.calls.back();
  const int64_t self_ns = call->span.self_ns + (is_innermost ? own_ns : 0);
  const int64_t own_cost_ns = std::min(call->span.recorder.self_ns, self_ns);
  const int64_t cost_ns = call->span.recorder.total_ns + own_cost_ns;
  if (call != thread.calls.begin()) std::prev(call)->span.recorder.total_ns += cost_ns;
  if (call->reported) {
    Event& span = out_->events.emplace_back(call->span);
    span.end_ns = now_ns;
    span.self_ns = self_ns;
    span.recorder = {cost_ns, own_cost_ns, call->span.recorder.paging_ns};
    // A range around many steps is no sample of one.
    if (span.step + 1 < step_) span.coverage = Coverage::kOwnStep;
  }
  if (is_innermost) [[likely]] {
    thread.calls.pop_back();
  } else {
    thread.calls.back().span.self_ns += own_ns;
    thread.calls.erase(call);
  }
}

void Attributor::end_call(Thread& thread, int64_t now_ns, uint64_t key) {
  pop_call(thread, now_ns, find_last(thread.calls, [&](const Call& call) {
             return call.key == key && call.span.kind != EventKind::kScope;
           }));
}

void Attributor::push_owner(Thread& thread, const Event& event, Owner owner) {
  owner.serial = serial_;
  owner.reported &= !event.begin.predates;
  thread.owners.push_back(owner);
  thread.stack.back().is_owner = true;
  if (owner.reported) set_context(thread, thread.reported_owners.emplace_back(event));
}

void Attributor::pop_owner(Thread& thread, int64_t now_ns, uint64_t serial) {
  if (!thread.graphs.empty() && thread.graphs.back().serial >= serial) [[unlikely]] {
    end_graph(thread, now_ns, serial);
  }
  if (thread.owners.back().activity == Activity::kData && thread.data_wait_since_ns < now_ns) {
    const int64_t since_ns = std::exchange(thread.data_wait_since_ns, INT64_MAX);
    thread.recorder.unplaced_ns -= hidden_.hide_behind_process(now_ns - since_ns);
  }
  charge(thread, now_ns);
  const auto owner = find_last(thread.owners, [&](Owner& it) { return it.serial == serial; });
  if (owner->kind == EventKind::kNode) {
    NodeOwner& ended = std::prev(owner)->last_node = owner->as_node;
    ended.end_ns = thread.node_end_ns = now_ns;
    ended.last_context = owner->context;
  }
  if (owner->kind == EventKind::kPhase && owner->activity == Activity::kBackward &&
      std::prev(owner)->activity != Activity::kBackward) {
    collectives_.end_backward(thread.index, thread.node_end_ns, now_ns);
  }
  if (owner->reported) {
    const auto span = thread.reported_owners.end() -
                      std::count_if(owner, thread.owners.end(), std::mem_fn(&Owner::reported));
    out_->events.emplace_back(*span).end_ns = now_ns;
    thread.reported_owners.erase(span);
  }
  thread.owners.erase(owner);
}

void Attributor::describe(Thread& thread, const Event& event) {
  if (thread.calls.empty() || !thread.compiling.empty()) return;
  Event& span = thread.calls.back().span;
  if (event.source != 0) span.source = event.source;
  if (const PlacedSite* site = current_site(thread); site != nullptr && site->source != 0) {
    span.source = site->source;  // In place of a line of generated code.
  }
  thread.source = span.source;
  span.signature = event.signature;
  if (span.signature != nullptr) count_flops(thread);
}

// Of products that nest, one counts: as a rule the outermost.
void Attributor::count_flops(Thread& thread) {
  Event& span = thread.calls.back().span;
  if (span.id >= flop_rules_.size()) flop_rules_.resize(span.id + 1);
  std::optional<FlopRule>& rule = flop_rules_[span.id];
  if (!rule) rule = flop_rule_of(names_[span.id]);
  if (rule->formula == nullptr && rule->evidence == FlopEvidence::kNone) return;
  const auto counted = find_last(thread.calls, [](const Call& call) {
    return call.span.flops != 0 && call.span.kind != EventKind::kScope;
  });
  if (counted != thread.calls.end()) {
    const bool is_caller = counted + 2 == thread.calls.end();
    counted->runs_tangents |= is_caller && rule->evidence == FlopEvidence::kTangent;
    const bool dispatches_again =
        is_caller && !counted->runs_tangents &&
        (rule->evidence == FlopEvidence::kEntry || counted->span.id == span.id);
    if (dispatches_again || rule->evidence == FlopEvidence::kSparse) {
      counted->span.flops = 0;
    } else if (!counted->runs_tangents) {
      return;
    }
  }
  span.flops = rule->count(span.signature->arguments);
}

Attributor::NodeOwner Attributor::owner_of_node(const Event::Begin& node,
                                                const NodeOwner& previous) {
  NodeOwner found{{}, node.pass, node.has_post_hooks};
  if (node.sequence == Event::Begin::kNoSequence) {
    // Autograd runs AccumulateGrad as soon as the last node that feeds it has finished, and that
    // node's module is the one that used the parameter.
    if (previous.pass != node.pass) return found;
    found = {previous.owner, node.pass, node.has_post_hooks, previous.is_unknown};
    if (const PlacedRegion* region = found.owner.region) {
      found.owner.context = region->context_of_parameter(node.forward_thread);
    }
    return found;
  }
  const auto thread = sequences_.find(node.forward_thread);
  found.is_unknown = thread == sequences_.end() || thread->second.precedes_all(node.sequence);
  if (thread == sequences_.end()) return found;
  const std::optional<SequenceMap::Owner> owner = thread->second.find(node.sequence);
  if (!owner && reporting_) ++lost_[Loss::kUnattributedNodes];
  found.owner = owner.value_or(SequenceMap::Owner());
  return found;
}

void Attributor::begin_node(Thread& thread, const Event& event) {
  const Owner& outer = thread.owners.back();
  const NodeOwner& previous = outer.last_node;
  NodeOwner node = owner_of_node(event.begin, previous);
  if (reporting_) kinds_.note_training(step_);
  const ContextIndex context = node.owner.context;
  const Activity activity = within(outer.activity, Activity::kBackward);
  const int64_t cost_ns = cost_of(event, false);
  thread.recorder.unplaced_ns += cost_ns - part_inside(cost_ns);
  // A span that covers its hooks names no pass. A short gap before it is the engine's own work.
  const bool follows = node.pass != 0
                           ? node.pass == previous.pass
                           : process_.nodes_own_gaps && previous.owner.context != kOutside &&
                                 event.start_ns - thread.owner_since_ns < kLongestNodeGapNs &&
                                 thread.owner_since_ns == previous.end_ns;
  if (follows) {
    // Where spans cover the nodes alone, the gap also holds the first one's post hooks and the
    // accumulation of its results, then the second one's pre hooks. With both, nobody can tell.
    ContextIndex gap_owner = previous.last_context;
    if (event.begin.has_pre_hooks && context != gap_owner) {
      gap_owner = previous.has_post_hooks ? outer.context : context;
    }
    charge_to(thread, event.start_ns, gap_owner, Direction::kBackward, activity);
    needs_earlier_ |= previous.is_unknown && reporting_;
  }
  node.is_unknown |= event.begin.predates;
  needs_earlier_ |= node.is_unknown && reporting_;
  charge(thread, event.start_ns);
  thread.owners.push_back(
      {event.kind, Direction::kBackward, activity, false, context, serial_, node});
  thread.stack.back() = {serial_, true, true, false, node.is_unknown};
  push_call(thread, event, serial_).span.source = node.owner.source;
}

[[gnu::noinline]] void Attributor::begin_module(Thread& thread, const Event& event) {
  const Owner& outer = thread.owners.back();
  Owner module{event.kind, outer.direction, Activity::kOther, reporting_};
  if (outer.direction == Direction::kBackward) {
    module.direction = Direction::kRecompute;
    module.context = contexts_.reenter(outer.context, event.id);
    // What ran since the node began is the checkpointed code that leads up to this call.
    if (outer.kind == EventKind::kNode) {
      first_calls_.begin_period(event.start_ns);
      charge_to(thread, event.start_ns, contexts_.caller_of(module.context), module.direction,
                outer.activity);
    }
  } else {
    module.context = contexts_.enter(outer.context, event.id, event.begin.method);
  }
  charge(thread, event.start_ns);
  const bool is_forward = module.direction == Direction::kForward;
  module.activity = within(outer.activity, is_forward ? Activity::kForward : Activity::kBackward);
  push_owner(thread, event, module);
}

void Attributor::begin_phase(Thread& thread, const Event& event, Phase phase) {
  const NameIndex graph_break = thread.break_in_slice;
  charge(thread, event.start_ns);
  if (phase == Phase::kDataWait) thread.data_wait_since_ns = event.start_ns;
  if (phase == Phase::kDataFetch) thread.data_wait_since_ns = INT64_MAX;
  if (phase == Phase::kGc) thread.break_in_slice = graph_break;  // It goes on afterwards.
  const Owner& outer = thread.owners.back();
  Owner owner{EventKind::kPhase, outer.direction, kPhaseActivities.at(static_cast<size_t>(phase)),
              reporting_, outer.context};
  if (phase <= Phase::kOptimizer && reporting_) kinds_.note_training(step_);
  if (phase == Phase::kBackward) {
    owner.direction = Direction::kBackward;
    owner.activity = within(outer.activity, owner.activity);
  } else if (phase == Phase::kGc || phase == Phase::kCompile) {
    owner.direction = Direction::kForward;
    owner.context = kOutside;  // The module that it interrupts is not to blame.
  }
  push_owner(thread, event, owner);
}

void Attributor::end(Thread& thread, const Event& event) {
  if (event.id >= thread.stack.size()) {
    if (reporting_) ++lost_[Loss::kUnmatchedEnds];
    return;
  }
  const auto position = thread.stack.end() - 1 - event.id;
  const StackEntry ended = *position;
  event.id == 0 ? thread.stack.pop_back() : void(thread.stack.erase(position));
  if (ended.is_compile_phase) end_compile_phase(thread, event.start_ns);
  if (ended.is_owner) pop_owner(thread, event.start_ns, ended.serial);
  if (ended.is_call) end_call(thread, event.start_ns, ended.serial);
}

// The thread does other work meanwhile, so this has no self time and no children.
void Attributor::begin_async_scope(const Thread& thread, const Event& event) {
  if (!thread.compiling.empty()) return;
  Call& call = asynchronous_[event.correlation] = {with_context(thread, event), 0, reporting_};
  call.span.kind = EventKind::kScope;
  call.span.activity = Activity::kOther;
  call.span.correlation = 0;
  call.span.recorder = {};
}

bool Attributor::end_scope_on(Thread& thread, const Event& event) {
  const auto scope = find_last(thread.calls, [&](const Call& call) {
    return call.key == event.correlation && call.span.kind == EventKind::kScope;
  });
  if (scope == thread.calls.end()) return false;
  const uint64_t owner = scope->owner_serial;
  pop_call(thread, event.start_ns, scope);
  if (owner != 0) pop_owner(thread, event.start_ns, owner);
  return true;
}

void Attributor::end_scope(Thread& thread, const Event& event) {
  if (end_scope_on(thread, event)) return;
  if (const auto found = asynchronous_.extract(event.correlation)) {
    Event& scope = found.mapped().span;
    scope.end_ns = event.start_ns;
    if (found.mapped().reported) out_->events.push_back(scope);
    end_asynchronous(scope);
    return;
  }
  // It may have begun on another thread; if not, it began before the recording did.
  for (auto& entry : threads_) {
    if (end_scope_on(entry.second, event)) return;
  }
}

}  // namespace opscope::attribution
