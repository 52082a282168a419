#include "attribution/attributor.h"

#include <algorithm>
#include <utility>

namespace opscope::attribution {
namespace {

Activity activity_of(Phase phase) {
  switch (phase) {
    case Phase::kBackward:
      return Activity::kBackward;
    case Phase::kOptimizer:
      return Activity::kOptimizer;
    case Phase::kDataWait:
    case Phase::kDataFetch:
      return Activity::kData;
    case Phase::kGc:
      return Activity::kGc;
    case Phase::kCompile:
      return Activity::kCompile;
  }
  return Activity::kOther;
}

/// Modules and nodes that run for a dataset or a compiler stay part of that.
Activity within(Activity outer, Activity own) {
  const bool kept =
      outer == Activity::kData || outer == Activity::kGc || outer == Activity::kCompile;
  return kept ? outer : own;
}

/// The last element that satisfies `matches`, or the end.
template <class Vector, class Predicate>
auto find_last(Vector& items, Predicate matches) {
  const auto found = std::find_if(items.rbegin(), items.rend(), matches);
  return found == items.rend() ? items.end() : std::next(found).base();
}

}  // namespace

Attributor::Attributor(Process& process, Observer& observer)
    : process_(process), observer_(observer), contexts_(process) {}

Attributor::Thread& Attributor::add_thread(uint32_t index, uint64_t os_thread) {
  Thread& thread = threads_[index];
  thread.index_ = index;
  thread.os_thread_ = os_thread;
  process_.thread_names.try_emplace(index, "thread " + std::to_string(os_thread));
  return thread;
}

void Attributor::retire(Thread& thread) {
  if (thread.nested_.empty() && thread.calls_.empty()) threads_.erase(thread.index_);
}

void Attributor::count_unfinished(const Thread& thread) {
  const auto calls = std::count_if(thread.calls_.begin(), thread.calls_.end(),
                                   [](const Call& call) { return call.reported; });
  const auto modules = std::count_if(thread.owners_.begin(), thread.owners_.end(), [](auto& owner) {
    return owner.reported && owner.span.kind == SpanKind::kModule;
  });
  if (calls + modules > 0) process_.lost["unfinished_spans"] += calls + modules;
}

void Attributor::skip_gap(Thread& thread) {
  count_unfinished(thread);
  thread.compiling_.clear();
  thread.nested_.clear();
  thread.calls_.clear();
  thread.owners_.assign(1, {});
  thread.after_gap_ = true;
}

void Attributor::charge_to(Thread& thread, int64_t now_ns, ContextIndex context,
                           Direction direction, Activity activity) {
  const int64_t since_ns = std::exchange(thread.owner_since_ns_, now_ns);
  if (reporting_ && now_ns > since_ns) {
    observer_.on_slice({context, direction, activity, thread.index_, since_ns, now_ns});
  }
}

void Attributor::charge(Thread& thread, int64_t now_ns) {
  const Owner& owner = thread.owners_.back();
  if (thread.owners_.size() == 1) thread.owner_since_ns_ = now_ns;
  charge_to(thread, now_ns, owner.span.context, owner.span.direction, owner.activity);
}

void Attributor::push_call(Thread& thread, int64_t now_ns, SpanKind kind, NameIndex name,
                           uint64_t key) const {
  const Span& owner = thread.owners_.back().span;
  Span span{kind, owner.direction, name, owner.context, thread.index_, now_ns};
  span.activity = thread.owners_.back().activity;
  if (!thread.calls_.empty()) {
    Span& outer = thread.calls_.back().span;
    if (outer.kind != SpanKind::kScope) span.source = outer.source;
    outer.self_ns += now_ns - thread.call_since_ns_;
    span.outermost =
        outer.outermost != 0 || outer.kind == SpanKind::kScope ? outer.outermost : outer.id;
  }
  thread.call_since_ns_ = now_ns;
  thread.calls_.push_back({span, key, reporting_});
}

void Attributor::pop_call(Thread& thread, int64_t now_ns, std::vector<Call>::iterator call) {
  thread.calls_.back().span.self_ns += now_ns - thread.call_since_ns_;
  thread.call_since_ns_ = now_ns;
  call->span.end_ns = now_ns;
  if (call->reported) observer_.on_span(call->span);
  thread.calls_.erase(call);
}

void Attributor::push_owner(Thread& thread, Span span, Activity activity) {
  span.thread = thread.index_;
  span.activity = activity;
  thread.owners_.push_back({span, activity, ++serial_, reporting_, {}, {}});
  thread.nested_.push_back({serial_, span.is_call(), true});
  if (span.is_call()) push_call(thread, span.start_ns, span.kind, span.id, serial_);
}

void Attributor::pop_owner(Thread& thread, int64_t now_ns, uint64_t serial) {
  charge(thread, now_ns);
  const auto owner = find_last(thread.owners_, [&](Owner& it) { return it.serial == serial; });
  owner->span.end_ns = now_ns;
  if (owner->span.kind == SpanKind::kNode) {
    std::prev(owner)->last_node = owner->as_node;
  } else if (owner->reported) {
    observer_.on_span(owner->span);
  }
  thread.owners_.erase(owner);
}

void Attributor::begin_operator(Thread& thread, int64_t now_ns, NameIndex name) {
  if (skip_for_compiler(thread)) return;
  thread.nested_.push_back({++serial_, true, false});
  push_call(thread, now_ns, SpanKind::kOperator, name, serial_);
}

void Attributor::describe(Thread& thread, NameIndex source,
                          std::shared_ptr<const Signature> signature) {
  if (thread.calls_.empty() || !thread.compiling_.empty()) return;
  Call& call = thread.calls_.back();
  if (source != 0) call.span.source = source;
  thread.source_ = call.span.source;
  call.span.signature = signature.get();
  call.signature = std::move(signature);
  if (call.signature) call.span.flops = count_flops(thread);
}

int64_t Attributor::count_flops(const Thread& thread) {
  const Span& span = thread.calls_.back().span;
  if (span.id >= formulas_.size()) formulas_.resize(span.id + 1);
  std::optional<FlopFormula>& formula = formulas_[span.id];
  if (!formula) formula = flop_formula_of(process_.names[span.id]);
  if (*formula == nullptr || whereabouts(thread).with_flops != 0) return 0;
  const double flops = (*formula)(span.signature->arguments);
  return flops > 0 && flops < 0x1p62 ? static_cast<int64_t>(flops) : 0;
}

void Attributor::note_inputs(const Thread& thread, const std::string& shapes) {
  if (reporting_ && thread.compiling_.empty()) {
    observer_.on_inputs(thread.owners_.back().span.context, shapes);
  }
}

SequenceMap::Owner Attributor::owner_of_node(const NodeOrigin& origin,
                                             const FinishedNode& previous) {
  // Autograd runs AccumulateGrad as soon as the last node that feeds it has finished, and that
  // node's module is the one that used the parameter.
  if (!origin.sequence) return previous.pass == origin.pass ? previous.owner : SequenceMap::Owner();
  const auto thread = sequences_.find(origin.forward_thread);
  if (thread == sequences_.end()) return {};
  const std::optional<SequenceMap::Owner> owner = thread->second.find(*origin.sequence);
  if (!owner && reporting_) ++process_.lost["unattributed_nodes"];
  return owner.value_or(SequenceMap::Owner());
}

void Attributor::begin_node(Thread& thread, int64_t now_ns, NameIndex name,
                            const NodeOrigin& origin) {
  if (skip_for_compiler(thread)) return;
  const Owner& outer = thread.owners_.back();
  const FinishedNode& previous = outer.last_node;
  const auto [context, source] = owner_of_node(origin, previous);
  const Activity activity = within(outer.activity, Activity::kBackward);
  if (origin.pass != 0 && origin.pass == previous.pass) {
    // These spans cover the nodes alone. The gap between two holds the first one's post hooks and
    // the accumulation of its results, then the second one's pre hooks. With both, nobody can tell.
    ContextIndex gap_owner = previous.owner.context;
    if (origin.has_pre_hooks && context != gap_owner) {
      gap_owner = previous.has_post_hooks ? outer.span.context : context;
    }
    charge_to(thread, now_ns, gap_owner, Direction::kBackward, activity);
  }
  charge(thread, now_ns);
  push_owner(thread, {SpanKind::kNode, Direction::kBackward, name, context, 0, now_ns}, activity);
  thread.owners_.back().as_node = {{context, source}, origin.pass, origin.has_post_hooks};
  thread.calls_.back().span.source = source;
}

void Attributor::begin_module(Thread& thread, int64_t now_ns, ModuleIndex module,
                              NameIndex method) {
  if (skip_for_compiler(thread)) return;
  const Owner& outer = thread.owners_.back();
  Span span{SpanKind::kModule, outer.span.direction, module, kOutside, 0, now_ns};
  if (outer.span.direction == Direction::kBackward) {
    span.direction = Direction::kRecompute;
    span.context = contexts_.reenter(outer.span.context, module);
    // What ran since the node began is the checkpointed code that leads up to this call.
    if (outer.span.kind == SpanKind::kNode) {
      charge_to(thread, now_ns, contexts_.caller_of(span.context), span.direction, outer.activity);
    }
  } else {
    span.context = contexts_.enter(outer.span.context, module, method);
  }
  charge(thread, now_ns);
  const bool is_forward = span.direction == Direction::kForward;
  push_owner(thread, span,
             within(outer.activity, is_forward ? Activity::kForward : Activity::kBackward));
}

void Attributor::begin_phase(Thread& thread, int64_t now_ns, Phase phase) {
  if (skip_for_compiler(thread)) return;
  charge(thread, now_ns);
  const Owner& outer = thread.owners_.back();
  Span span{SpanKind::kPhase,
            outer.span.direction,
            static_cast<uint32_t>(phase),
            outer.span.context,
            0,
            now_ns};
  Activity activity = activity_of(phase);
  if (phase == Phase::kBackward) {
    span.direction = Direction::kBackward;
    activity = within(outer.activity, activity);
  } else if (phase == Phase::kGc || phase == Phase::kCompile) {
    span.direction = Direction::kForward;
    span.context = kOutside;  // The module that it interrupts is not to blame.
  }
  push_owner(thread, span, activity);
}

void Attributor::begin_activity(Thread& thread, int64_t now_ns, Activity activity) {
  charge(thread, now_ns);
  const Owner& outer = thread.owners_.back();
  const Direction direction =
      activity == Activity::kBackward ? Direction::kBackward : outer.span.direction;
  push_owner(thread, {SpanKind::kPhase, direction, 0, outer.span.context, 0, now_ns},
             within(outer.activity, activity));
  thread.owners_.back().reported = false;
}

void Attributor::mark_restated(Thread& thread) {
  if (thread.nested_.back().is_call) thread.calls_.back().reported = false;
  if (thread.nested_.back().is_owner) thread.owners_.back().reported = false;
}

void Attributor::end(Thread& thread, int64_t now_ns, uint64_t still_open) {
  if (still_open >= thread.nested_.size()) {
    if (reporting_) ++process_.lost["unmatched_ends"];
    return;
  }
  const auto position = thread.nested_.end() - 1 - static_cast<ptrdiff_t>(still_open);
  const Nested ended = *position;
  thread.nested_.erase(position);
  if (ended.is_compile_phase) end_compile_phase(thread, now_ns);
  if (ended.is_owner) pop_owner(thread, now_ns, ended.serial);
  if (ended.is_call) {
    pop_call(thread, now_ns, find_last(thread.calls_, [&](const Call& call) {
               return call.key == ended.serial && call.span.kind != SpanKind::kScope;
             }));
  }
}

void Attributor::begin_scope(Thread& thread, int64_t now_ns, NameIndex name, uint64_t key,
                             bool asynchronous) {
  if (!thread.compiling_.empty()) return;
  if (!asynchronous) {
    push_call(thread, now_ns, SpanKind::kScope, name, key);
    return;
  }
  // The thread does other work meanwhile, so this has no self time and no children.
  const Span& owner = thread.owners_.back().span;
  asynchronous_[key] = {
      {SpanKind::kScope, owner.direction, name, owner.context, thread.index_, now_ns},
      key,
      reporting_};
}

bool Attributor::end_scope_on(Thread& thread, int64_t now_ns, uint64_t key) {
  const auto scope = find_last(thread.calls_, [key](const Call& call) {
    return call.key == key && call.span.kind == SpanKind::kScope;
  });
  if (scope == thread.calls_.end()) return false;
  pop_call(thread, now_ns, scope);
  return true;
}

void Attributor::end_scope(Thread& thread, int64_t now_ns, uint64_t key) {
  if (end_scope_on(thread, now_ns, key)) return;
  if (auto found = asynchronous_.extract(key)) {
    found.mapped().span.end_ns = now_ns;
    if (found.mapped().reported) observer_.on_span(found.mapped().span);
    return;
  }
  // It may have begun on another thread; if not, it began before the recording did.
  for (auto& entry : threads_) {
    if (end_scope_on(entry.second, now_ns, key)) return;
  }
}

void Attributor::note_sequence(Thread& thread, uint64_t engine_thread, uint64_t next_sequence) {
  const bool is_known = !std::exchange(thread.after_gap_, false);
  const SequenceMap::Owner owner{thread.owners_.back().span.context, thread.source_};
  sequences_[engine_thread].advance(next_sequence, is_known ? owner : SequenceMap::Owner());
}

Whereabouts Attributor::whereabouts(const Thread& thread) {
  const Owner& owner = thread.owners_.back();
  Whereabouts place{thread.index_, owner.span.context, owner.span.direction, owner.activity};
  for (const Call& call : thread.calls_) {
    if (call.span.kind == SpanKind::kScope) continue;
    if (place.outermost == 0) place.outermost = call.span.id;
    place.innermost = call.span.id;
    place.source = call.span.source;
    if (call.span.flops != 0) place.with_flops = call.span.id;
  }
  return place;
}

void Attributor::cut(int64_t now_ns, uint64_t step, bool reporting) {
  for (auto& entry : threads_) charge(entry.second, now_ns);
  step_ = step;
  reporting_ = reporting;
}

void Attributor::finish(int64_t now_ns) {
  reporting_ = true;
  for (auto& [index, thread] : threads_) {
    if (thread.nested_.empty() && thread.calls_.empty()) continue;
    thread.compilation_.error = "It had not finished when the records end.";
    while (!thread.compiling_.empty()) end_compile_phase(thread, now_ns);
    count_unfinished(thread);
    const Owner& owner = thread.owners_.back();
    OpenThread open{
        thread.os_thread_, owner.span.context, owner.span.direction, owner.activity, {}};
    for (const Call& call : thread.calls_) {
      if (call.span.id != 0) open.calls.push_back(call.span.id);
    }
    process_.open_threads.push_back(std::move(open));
  }
  for (const auto& entry : asynchronous_) {
    if (entry.second.reported) ++process_.lost["unfinished_spans"];
  }
}

}  // namespace opscope::attribution
