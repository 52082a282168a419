// The part of the Attributor that takes batches, and follows steps and threads.
#include "attribution/attributor.h"

#include <algorithm>
#include <utility>

namespace opscope::attribution {

Attributor::Attributor(const Process& process, StepFilter filter,
                       std::span<const Context> known_contexts)
    : process_(process),
      names_(process.names),
      guards_name_(static_cast<NameIndex>(std::ranges::find(names_, "TorchDynamo Cache Lookup") -
                                          names_.begin())),
      is_attributed_(process.is_attributed),
      may_stop_early_(!known_contexts.empty() && !process.has_concurrent_steps),
      filter_(filter),
      contexts_(known_contexts),
      regions_(process, contexts_),
      allocations_(lost_),
      launches_(names_, lost_),
      kinds_(process),
      costs_(process.costs) {}

void Attributor::attribute(const Batch& in, Batch& out) {
  out.clear();
  if (is_done_) return;
  out_ = &out;
  lost_ += in.lost;
  if (is_attributed_) {
    for (const Event& event : in.events) filter_attributed(event);
  } else {
    add(in.events);
  }
  collectives_.infer(out);
  if (kind_filter_ != nullptr) kind_filter_->apply(out.events);

  const std::span<const Context> contexts = contexts_.all();
  out.contexts.assign(contexts.begin() + static_cast<ptrdiff_t>(sent_contexts_), contexts.end());
  sent_contexts_ = contexts.size();
  std::ranges::move(std::exchange(signatures_, {}), std::back_inserter(out.signatures));
  for (const auto& entry : threads_) {
    for (const Call& call : entry.second.calls) {
      if (call.span.signature != nullptr)
        signatures_.push_back(call.span.signature->shared_from_this());
    }
  }
  is_done_ = may_stop_early_ && step_ >= filter_.end && !has_reported_spans() &&
             !launches_.awaits_reported_work() && !collectives_.awaits_reported();
}

void Attributor::filter_attributed(const Event& event) {
  const bool is_admitted = filter_.admits(event.step);
  if (event.kind == EventKind::kMemory) {
    out_->events.emplace_back(event).memory.reported &= is_admitted;
  } else if (is_admitted) {
    Event& kept = out_->events.emplace_back(event);
    // The first exports have no kinds.
    if (event.kind == EventKind::kPhase && event.id <= static_cast<uint32_t>(Phase::kOptimizer)) {
      kinds_.note_training(event.step);
    } else if (event.kind == EventKind::kStep) {
      kinds_.end_step(kept);
      wall_.add(kept);
    }
  }
}

Attributor::Thread& Attributor::thread_of(const Event& event) {
  Thread& thread = threads_[event.thread];
  thread.index = event.thread;
  enter_step_of(thread);
  return thread;
}

void Attributor::add_other(Thread& thread, const Event& event) {
  switch (event.kind) {
    case EventKind::kScope:
      if (thread.compiling.empty()) begin_scope(thread, event);
      return;
    case EventKind::kAsyncScope:
      return begin_async_scope(thread, event);
    case EventKind::kScopeEnd:
      return end_scope(thread, event);
    case EventKind::kArguments:
      return describe(thread, event);
    case EventKind::kSequence:
      return note_sequence(thread, event);
    case EventKind::kCallSite:
      return enter_call_site(thread, event);
    case EventKind::kCompiledCall:
      return note_compiled_call(thread, event);
    case EventKind::kGraphNode:
      return launches_.capture(with_context(thread, event));
    case EventKind::kGraphNodeCopy:
      return launches_.copy_node(event.correlation, event.begin.sequence);
    case EventKind::kInputs:
      if (reporting_ && thread.compiling.empty())
        set_context(thread, out_->events.emplace_back(event));
      return;
    case EventKind::kOutOfMemory:
      if (!reporting_) return;
      out_->events.emplace_back(with_context(thread, event)).end_ns = event.start_ns;
      // The node that failed has ended by now.
      if (thread.is_between_nodes())
        out_->events.back().context = thread.owners.back().last_node.owner.context;
      return;
    case EventKind::kCollectiveBegin:
      return begin_collective(thread, event);
    case EventKind::kCollectiveEnd:
      return end_collective(event);
    case EventKind::kCollectiveWait:
      return collectives_.wait(event, *out_);
    case EventKind::kRecorderTime:
      return add_cost(thread, event.self_ns);
    case EventKind::kPaging:
      return add_paging(thread, event);
    case EventKind::kRuntime:
      thread.recorder.unplaced_ns -= hidden_.hide_behind_device(event.start_ns, event.end_ns);
      collectives_.note_launch(event);
      return launches_.call(with_context(thread, event), reporting_, out_->events);
    case EventKind::kMemory:
      add_cost(thread, costs_.allocation_ns);
      return allocations_.allocate(with_context(thread, event), reporting_, out_->events);
    case EventKind::kFree:
      add_cost(thread, costs_.allocation_ns);
      return allocations_.release(with_context(thread, event), reporting_, out_->events);
    case EventKind::kKernel:
    case EventKind::kCopy:
    case EventKind::kMemset:
      hidden_.start_work(event.start_ns, event.end_ns);
      return launches_.start(event, step_, reporting_, out_->events);
    case EventKind::kLastRecord:
      return launches_.finish(out_->events);
    case EventKind::kRootCall:
      add_cost(thread, costs_.root_call_ns);
      return add_root_call(thread, event);
    case EventKind::kSample:
      add_sample(event);
      return enter_step_of(thread);
    case EventKind::kCpuUsage:
      if (reporting_) out_->events.emplace_back(event).step = step_;
      return;
    case EventKind::kStepBegin:
      begin_step(event);
      return enter_step_of(thread);
    case EventKind::kStep:
      add_cost(thread, event.step_info.complete ? costs_.step_ns : 0);
      charge_all(event.end_ns);
      // Beside requests, a whole one is only the time from the end of one to the end of any other.
      if (!process_.has_concurrent_steps || !event.step_info.complete) {
        enter_step_of({});
        end_step(event);
      }
      return enter_step_of(thread);
    case EventKind::kRequestBegin:
      return begin_request(thread, event);
    case EventKind::kRequestEnd:
      charge(thread, event.end_ns);
      if (thread.request == event.step) end_step(event);
      thread.request.reset();
      return enter_step_of(thread);
    case EventKind::kThreadBegin:
      os_threads_[thread.index] = thread.os_thread = event.correlation;
      return;
    case EventKind::kThreadEnd:
      if (!thread.stack.empty() || !thread.calls.empty()) return;
      charge(thread, event.start_ns);
      if (thread.recorder.step_ns > of_ended_threads_.step_ns) of_ended_threads_ = thread.recorder;
      threads_.erase(event.thread);
      return;
    case EventKind::kGap:
      return skip_gap(thread);
    default:
      return note_compilation(thread, event);
  }
}

void Attributor::enter_step_of(const Thread& thread) {
  step_ = step_begin_.step;
  if (process_.has_concurrent_steps) step_ = thread.request.value_or(step_ - (step_ != 0 ? 1 : 0));
  reporting_ = step_begin_.step_info.level != Level::kOff && filter_.admits(step_);
}

void Attributor::charge_all(int64_t now_ns) {
  for (auto& [index, thread] : threads_) {
    enter_step_of(thread);
    charge(thread, now_ns);
  }
}

void Attributor::begin_step(const Event& event) {
  charge_all(event.start_ns);
  if (step_begin_.step_info.level == Level::kOff || !filter_.admits(step_begin_.step)) {
    reported_since_ns_ = event.start_ns;
  }
  step_begin_ = event;
  if (event.step_info.level == Level::kOff || !filter_.admits(event.step)) return;
  for (const auto& [index, thread] : threads_) {
    needs_earlier_ |= std::ranges::any_of(thread.stack, &StackEntry::is_incomplete);
  }
}

void Attributor::end_step(Event step) {
  step.kind = EventKind::kStep;
  if (process_.has_concurrent_steps) step.step = step_;
  kinds_.end_step(step);
  add_recorder_time(step);
  if (!reporting_) return;
  wall_.add(step);
  out_->events.push_back(step);
}

void Attributor::begin_request(Thread& thread, const Event& event) {
  charge(thread, event.start_ns);
  if (event.step == 0) {  // What came before it is start-up.
    end_step({.thread = thread.index,
              .start_ns = step_begin_.start_ns,
              .end_ns = event.start_ns,
              .step_info = step_begin_.step_info});
  }
  thread.request = event.step;
  enter_step_of(thread);
}

void Attributor::note_sequence(Thread& thread, const Event& event) {
  const uint64_t next = event.begin.sequence;
  const bool is_known = !std::exchange(thread.after_gap, false);
  sequences_[event.begin.forward_thread].advance(
      next, is_known ? owner_of_new_nodes(thread) : SequenceMap::Owner());
  const uint64_t previous = std::exchange(thread.sequence, next).value_or(next);
  // Outside the modules, the count may hold those of steps that were not recorded.
  const bool is_in_module = thread.owners.back().context != kOutside;
  if (is_known && is_in_module && previous < next && thread.compiling.empty()) {
    thread.nodes_made += static_cast<uint32_t>(next - previous);
  }
}

void Attributor::add_root_call(Thread& thread, Event call) {
  call.root_call.nodes = std::exchange(thread.nodes_made, 0);
  call.step = step_;
  if (reporting_ && kinds_.add_call(call)) out_->events.push_back(call);
}

void Attributor::add_sample(Event sample) {
  static const Thread without_events;
  sample.thread = static_cast<uint32_t>(std::exchange(sample.correlation, 0));
  const auto found = threads_.find(sample.thread);
  const Thread& thread = found != threads_.end() ? found->second : without_events;
  enter_step_of(thread);
  // Of many samples in one, the earlier ones may lie before the steps that are wanted.
  Event::Sample& own = sample.sample;
  if (const int64_t most_ns = sample.start_ns - reported_since_ns_;
      own.count > 1 && own.ns > most_ns) {
    own.count =
        static_cast<uint32_t>(own.count * static_cast<double>(std::max<int64_t>(0, most_ns)) /
                              static_cast<double>(own.ns));
    own.ns = most_ns;
  }
  if (!reporting_ || own.count == 0) return;
  const auto call = std::ranges::find_if(
      thread.calls, [](const Call& it) { return it.span.kind != EventKind::kScope; });
  if (call != thread.calls.end()) sample.outermost = call->span.id;
  out_->events.push_back(with_context(thread, sample));
}

bool Attributor::has_reported_spans() const {
  const auto has_any = [](const auto& entry) {
    return !entry.second.reported_owners.empty() || !entry.second.graphs.empty() ||
           std::ranges::any_of(entry.second.calls, &Call::reported);
  };
  return std::ranges::any_of(threads_, has_any) ||
         std::ranges::any_of(asynchronous_, [](const auto& it) { return it.second.reported; });
}

void Attributor::set_context(const Thread& thread, Event& event) const {
  const Owner& owner = thread.owners.back();
  event.step = step_;
  event.coverage = step_begin_.coverage;
  event.context = owner.context;
  event.direction = owner.direction;
  event.activity = owner.activity;
}

Event Attributor::with_context(const Thread& thread, Event event) const {
  set_context(thread, event);
  if (event.kind != EventKind::kRuntime && event.kind != EventKind::kGraphNode) return event;
  if (const PlacedSite* site = current_site(thread)) event.signature = site->signature.get();
  // No operator replays a CUDA graph, so the range around the replay stands in for one.
  const bool replays = !thread.calls.empty() && is_graph_launch(names_[event.id]);
  for (const Call& call : thread.calls) {
    const std::string_view name = names_[call.span.id];
    if (call.span.kind == EventKind::kScope && !replays && !name.starts_with("nccl:")) continue;
    if (name == "record_param_comms" && event.outermost != 0) continue;  // It only carries details.
    if (event.outermost == 0) event.outermost = call.span.id;
    event.source = call.span.source;
    event.work.innermost = call.span.id;
    if (call.span.flops != 0) event.work.with_flops = call.span.id;
  }
  return event;
}

void Attributor::count_unfinished(const Thread& thread) {
  lost_[Loss::kUnfinishedSpans] +=
      std::ranges::count_if(thread.calls, &Call::reported) +
      std::ranges::count(thread.reported_owners, EventKind::kModule, &Event::kind);
}

void Attributor::skip_gap(Thread& thread) {
  count_unfinished(thread);
  thread.compiling.clear();
  thread.stack.clear();
  thread.calls.clear();
  thread.owners.assign(1, {});
  thread.reported_owners.clear();
  thread.graphs.clear();
  thread.graph_break = thread.break_in_slice = 0;
  thread.recorder.unplaced_ns = 0;
  thread.after_gap = true;
}

void Attributor::finish(int64_t now_ns, Process& process, Batch& out) {
  out.clear();
  out_ = &out;
  process.wall_ns = wall_.total_ns(process_);
  if (!is_attributed_) process.last_step = step_begin_.step;
  for (const auto& [index, os_thread] : os_threads_) {
    process.thread_names.try_emplace(index, "thread " + std::to_string(os_thread));
  }
  reporting_ = filter_.admits(step_);
  collectives_.finish(now_ns, out);
  for (auto& [index, thread] : threads_) {
    if (is_done_ || (thread.stack.empty() && thread.calls.empty())) continue;
    if (!thread.compiling.empty()) {
      thread.compile_phases.front().compile.error = static_cast<NameIndex>(process.names.size());
      process.names.emplace_back("It had not finished when the records end.");
    }
    while (!thread.compiling.empty()) end_compile_phase(thread, now_ns);
    count_unfinished(thread);
    const Owner& owner = thread.owners.back();
    OpenThread open{thread.os_thread, owner.context, owner.direction, owner.activity, {}};
    for (const Call& call : thread.calls) {
      if (call.span.id != 0) open.calls.push_back(call.span.id);
    }
    process.open_threads.push_back(std::move(open));
  }
  for (const auto& entry : asynchronous_)
    lost_[Loss::kUnfinishedSpans] += entry.second.reported ? 1 : 0;
  process.lost += lost_;
  if (kind_filter_ == nullptr) return;
  kind_filter_->apply(out.events);
  kind_filter_->finish(process);
}

}  // namespace opscope::attribution
