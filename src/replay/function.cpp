#include "replay/function.h"

#include <ATen/SequenceNumber.h>

#include "graph/paths.h"
#include "replay/comparison.h"
#include "replay/scoped_timer.h"

namespace opscope::replay {
namespace {

constexpr size_t kMostPaths = 16;
constexpr size_t kMostFallbacks = 256;
// After a transient fallback, tracing is tried again at once this often.
constexpr int kQuickRetries = 2;
// After this many failed traces or replays in a row, only one call in kRetryInterval tries.
constexpr int kMostFailuresInARow = 8;
constexpr uint64_t kRetryInterval = 16;

bool is_branch(const graph::Node& guard) {
  return guard.op == graph::kGuard && guard.at("equals").get<bool>() != nullptr;
}

FallbackReason guard_failure_reason(const graph::Node& guard) {
  const char* reason =
      "the size of a result depends on a tensor's values, as with a mask, and differs from the one "
      "traced";
  if (!guard.is_guard()) {
    reason = "a custom operator returned another number of tensors than when it was traced";
  } else if (is_branch(guard)) {
    reason = "a branch on a tensor's value went a way that had not been traced";
  } else if (guard.op == graph::kGuard) {
    reason = "a number read from a tensor, as by .item(), differs from the one traced";
  }
  return {reason, guard.origin.source};
}

std::string untraced_reason(bool has_variants, const CacheEntry* similar,
                            const CallSignature& signature) {
  const std::string waits = ", so tracing waits until replays have earned its cost back";
  if (has_variants) return "a module's mode, attributes or tensors keep changing" + waits;
  const std::string varying = similar != nullptr ? similar->varying_dimensions(signature) : "";
  return "too many calls have a new signature" + waits + "; " +
         (varying.empty() ? "pass changing numbers as tensors"
                          : "pad " + varying + " to fewer sizes");
}

/// Shows in a profile how a call ran. findings/traced_calls.cpp reads these names.
class CallRange {
 public:
  CallRange(const char* how, const std::string& function, const std::string& reason = {})
      : range_(at::RecordScope::USER_SCOPE) {
    if (!range_.isActive()) return;
    range_.before(
        c10::str("opscope.trace ", how, " ", function, reason.empty() ? "" : ": ", reason));
  }

 private:
  at::RecordFunction range_;
};

void undo(const RunState& run, const std::string& function) {
  const CallRange range("undoes", function);
  run.undo.roll_back();
}

bool is_due_for_retry(const CacheEntry& entry) {
  if (!entry.fallback || !entry.fallback->is_transient) return false;
  // The intervals grow, as tracing costs several eager calls.
  const int backoff = entry.unused_traces - kQuickRetries;
  return backoff < 0 || entry.uses >= kRetryInterval << std::min(backoff, 10);
}

}  // namespace

Function::Function(TraceSettings settings)
    : settings_(std::make_shared<const TraceSettings>(std::move(settings))),
      cache_(settings_->cache_size) {
  if (settings_->nderivs < 0 || settings_->profile_runs < 0 || settings_->cache_size == 0) {
    throw std::invalid_argument(
        "nderivs and profile_runs must not be negative, and cache_size must be positive");
  }
}

Function::CacheLookup Function::find(const CallSignature& signature) {
  CacheLookup found;
  const TraceCache::Entries variants = cache_.with_key(signature.key());
  for (const std::shared_ptr<CacheEntry>& entry : variants) {
    const StateGuards::GuardResult result = entry->match(signature, found.inputs);
    if (result == StateGuards::GuardResult::kPassed) {
      found.entry = entry;
      return found;
    }
    if (result == StateGuards::GuardResult::kInvalidated) cache_.remove(entry);
  }
  if (variants.empty() && cache_.size() == 0) found.reason = "";
  if (!variants.empty()) {
    found.has_variants = true;
    found.reason = "a module's mode, attributes or tensors have changed";
    if (variants[0]->uses == 0) found.unused_traces = variants[0]->unused_traces + 1;
  }
  return found;
}

void Function::call(FrontEndCall& call) {
  if (Tracer::is_active()) return call.run();  // As part of the outer trace.
  if (const char* mode = untraceable_mode()) return run_eagerly(call, {mode});
  if (call.unsupported_reason) return run_eagerly(call, {*call.unsupported_reason});
  const CacheLookup found = find(call.signature);
  if (!found.entry) return trace(call, found);
  CacheEntry& entry = *found.entry;
  if (is_due_for_retry(entry)) {
    cache_.remove(found.entry);
    return trace(call, {{}, {}, "another try", entry.unused_traces + 1, true});
  }
  cache_.touch(entry);
  const uint64_t use = entry.uses++;
  if (entry.fallback) return run_eagerly(call, *entry.fallback);
  if (const auto failure = entry.failure->fallback()) return run_eagerly(call, *failure);
  if (entry.misses >= kMostFailuresInARow && use % kRetryInterval != 0) {
    return run_eagerly(call, {"its guards keep failing, so replays are tried only now and then"});
  }
  replay(call, found);
}

void Function::trace(FrontEndCall& call, const CacheLookup& found) {
  const std::shared_ptr<CacheEntry> similar = cache_.similar_to(call.signature);
  if (!found.is_retry && !budget_.admits(call.signature.key())) {
    return run_eagerly(call, {untraced_reason(found.has_variants, similar.get(), call.signature)});
  }
  if (found.unused_traces == kMostFailuresInARow && !found.is_retry) {
    const FallbackReason why = {
        "a module's attributes or tensors are replaced before every call", {}, true};
    auto eager_entry = std::make_shared<CacheEntry>(call.signature, why);
    eager_entry->unused_traces = kQuickRetries;
    cache_.add(eager_entry);
    return run_eagerly(call, why);
  }
  if (similar) call.similar_guards = similar->first_guards();
  auto entry = std::make_shared<CacheEntry>(call, settings_, found.reason);
  budget_.note_trace(entry->joined.body.nodes.size());
  entry->unused_traces = found.unused_traces;
  if (entry->fallback) count_fallback(*entry->fallback);
  cache_.add(entry);
}

void Function::replay(FrontEndCall& call, const CacheLookup& found) {
  CacheEntry& entry = *found.entry;
  RunState run = {.saves_all_writes = settings_->check};
  std::vector<uint64_t> sequence_numbers;
  try {
    const ScopedTimer timer(*settings_, "run", found.inputs);
    const CallRange range("replays", settings_->name);
    std::optional<ModuleSpans> spans;
    if (std::optional<SpanSink> sink =
            settings_->check ? std::nullopt : call.span_sink(entry.calls)) {
      spans.emplace(entry.calls, std::move(*sink));
      run.on_call = [&](uint32_t number) { spans->move_to(number); };
    }
    // Some kernels keep what their backward needs only in grad mode.
    const at::AutoGradMode grad_mode(at::GradMode::is_enabled() ||
                                     std::ranges::any_of(entry.paths, &Path::is_differentiable));
    call.run_unlocked([&] { entry.plan->run(found.inputs, run); });
    if (spans) sequence_numbers = spans->sequence_numbers();
  } catch (const std::exception&) {
    // The function may catch it, and otherwise gives the better traceback.
    if (!run.undo.is_complete() || !call.clear_error()) throw;
    undo(run, settings_->name);
    return run_eagerly(call, {"an operator raised an error"});
  }
  if (run.failed_guard) {
    undo(run, settings_->name);
    return handle_guard_failure(call, found, *run.failed_guard);
  }
  entry.misses = 0;
  if (settings_->check) {
    check(call, found, run);
  } else {
    const Path& path = entry.path_of(run);
    path.bump_versions(found.inputs);
    call.finish(path.structure.get(),
                path.finish(settings_, found.inputs, std::move(run.results), sequence_numbers));
  }
  ++replays_;
  budget_.note_replay();
  entry.plan->count_run(*entry.failure);
}

void Function::check(FrontEndCall& call, const CacheLookup& found, RunState& run) {
  const Path& path = found.entry->path_of(run);
  Tensors outputs;
  for (size_t i = 0; i < path.output_count(); ++i) {
    outputs.push_back(run.results[i].toTensor().detach().clone());  // It may alias an input.
  }
  const auto [replayed_state, temporaries] = run.undo.current(found.inputs);
  run.undo.roll_back();
  Edges edges;
  for (const at::Tensor& input : found.inputs) edges.push_back(edge_of(input));
  const CallBoundary boundary(edges, at::sequence_number::peek());
  call.run();
  const std::optional<Tensors> eager = call.outputs_like(path.structure.get());
  std::string how = compare_with_eager(outputs, eager, replayed_state, !settings_->optimize);
  if (how.empty() && eager && settings_->nderivs == 1) {
    temporaries.roll_back();  // Backward may read them. Eager has redone the writes to the inputs.
    how = compare_gradients(path.finish(settings_, found.inputs, std::move(run.results), {}),
                            *eager, boundary, found.entry->input_names());
  }
  if (how.empty()) return;
  throw Mismatch(
      "the replay of " + settings_->name + " does not match eager: " + how +
      ". It may depend on something that tracing cannot see, such as a global variable.");
}

void Function::handle_guard_failure(FrontEndCall& call, const CacheLookup& found,
                                    const graph::Node& guard) {
  CacheEntry& entry = *found.entry;
  if (!is_branch(guard) || !entry.can_add_path || entry.paths.size() == kMostPaths) {
    ++entry.misses;
    return run_eagerly(call, guard_failure_reason(guard));
  }
  count_fallback(guard_failure_reason(guard));
  auto extended = std::make_shared<CacheEntry>(call, settings_, "a branch went another way", &entry,
                                               found.inputs);
  if (extended->fallback) {
    count_fallback(*extended->fallback);
    entry.can_add_path = false;
    return;
  }
  extended->uses = 1;
  cache_.remove(found.entry);
  cache_.add(extended);
}

void Function::run_eagerly(FrontEndCall& call, const FallbackReason& why) {
  count_fallback({why.reason, why.source.empty() ? call.source() : why.source});
  budget_.note_eager_call();
  const ScopedTimer timer(*settings_, "eager run", call.signature.tensors());
  const CallRange range("falls back from", settings_->name, why.reason);
  call.run();
}

void Function::count_fallback(const FallbackReason& why) {
  const std::lock_guard lock(mutex_);
  const auto is_same = [&](const FallbackCount& known) {
    return known.reason == why.reason && known.source == why.source;
  };
  auto found = std::ranges::find_if(fallbacks_, is_same);
  if (found == fallbacks_.end()) {
    if (fallbacks_.size() == kMostFallbacks) {
      fallbacks_.back() = {"other reasons, too many to list", {}, fallbacks_.back().calls};
    } else {
      fallbacks_.push_back({why.reason, why.source});
    }
    found = fallbacks_.end() - 1;
  }
  ++found->calls;
}

std::vector<Function::FallbackCount> Function::fallbacks() const {
  const std::lock_guard lock(mutex_);
  return fallbacks_;
}

Function::Graphs Function::graphs_for(FrontEndCall& call) {
  const auto fail = [&](const std::string& why) {
    return graph::GraphError(settings_->name + " has no graph for this call: " + why);
  };
  if (Tracer::is_active()) throw fail("it is part of another trace");
  if (const char* mode = untraceable_mode()) throw fail(mode);
  if (call.unsupported_reason) throw fail(*call.unsupported_reason);
  CacheLookup found = find(call.signature);
  if (!found.entry) {
    cache_.add(std::make_shared<CacheEntry>(call, settings_, found.reason));
    found = find(call.signature);
  }
  if (!found.entry) throw fail("its state changes with each call");
  const CacheEntry& entry = *found.entry;
  if (const auto failure = entry.failure->fallback()) throw fail(failure->reason);
  if (entry.fallback) throw fail(entry.fallback->reason + " (" + entry.fallback->source + ")");
  Graphs graphs = {entry.plan->graph(), entry.forward_graph(), found.inputs,
                   call.signature.tensors().size(), entry.constants->all()};
  const TraceCache::Entries all = cache_.all();
  std::vector<const graph::Graph*> similar;
  for (const auto& other : all) {
    if (other->plan && other->key_without_sizes == entry.key_without_sizes &&
        other->key != entry.key) {
      similar.push_back(&other->joined);
    }
  }
  generalize_types(graphs.shown, entry.joined, similar);
  return graphs;
}

}  // namespace opscope::replay
