#include "record/thread_writer.h"

#include <sys/syscall.h>

#include "record/recorder.h"

namespace opscope::record {
namespace {

// A thread's first chunks are small, so that a short-lived one costs little space. After that they
// are large, since each change of chunk costs system calls.
constexpr std::array<size_t, 4> kChunkBytes = {4 << 10, 16 << 10, 64 << 10, 256 << 10};
constexpr size_t kUsualDepth = 64;
constexpr double kLateNodeNs = 20'000;

}  // namespace

ThreadWriter::ThreadWriter(const std::shared_ptr<Session>& session)
    : ThreadWriter(session, session->new_stream()) {
  if (session->options().budget_ppm == 0) return;
  step_writer_ = std::make_unique<ThreadWriter>(session, stream_ | format::kStepStreamBit);
}

ThreadWriter::ThreadWriter(std::shared_ptr<Session> session, uint32_t stream)
    : clock_(Clock::get().kind),
      last_older_module_(session->last_older_module()),
      late_node_ticks_(static_cast<uint64_t>(kLateNodeNs * Clock::get().ticks_per_ns)),
      session_(std::move(session)),
      stream_(stream),
      paging_(session_->page_fault_ns()) {
  open_.reserve(kUsualDepth);
}

ThreadWriter::~ThreadWriter() { session_->finish_chunk(std::move(chunk_)); }

bool ThreadWriter::next_chunk() {
  if (!chunk_ && session_->step_state().ended) return false;
  const format::ClockPair now = Clock::get().read_pair();
  const format::ChunkHeader header{.stream = stream_,
                                   .index = chunks_,
                                   .os_thread = static_cast<uint64_t>(syscall(SYS_gettid)),
                                   .opened = now};
  session_->replace_chunk(chunk_, header,
                          kChunkBytes.at(std::min<size_t>(chunks_, kChunkBytes.size() - 1)));
  out_ = chunk_ ? chunk_->appender() : format::Appender();
  if (!chunk_) return false;
  if (++chunks_ + 1 >= kChunkBytes.size()) session_->request_spare_chunk(kChunkBytes.back());
  has_changed_chunk_ = true;
  std::fill(signatures_.begin(), signatures_.end(), 0);
  last_ticks_ = now.ticks;
  // Each chunk stands alone, since those before it may be dropped or damaged.
  for (size_t i = open_.size() - std::min(open_.size(), format::kMaxStillOpenRecords);
       i < open_.size(); ++i) {
    out_.append(format::StillOpenRecord{open_[i].type, open_[i].id, open_[i].method}, 0);
  }
  const uint64_t ready_ticks = read_now();
  write_at(ready_ticks, format::RecorderTimeRecord{ready_ticks - now.ticks});
  return true;
}

void ThreadWriter::write_step(format::StepRecord record, bool is_first) {
  const ThreadUsage step = usage_.take(is_first);
  record.preempted_ns = step.preempted_ns;
  for_steps().write(record);
  const auto next = format::StepState::unpack(record.step_state);
  const bool counts = paging_.is_wanted_after(step) && next.level >= format::Level::kModules &&
                      next.source != format::StepSource::kParent;
  if (!std::exchange(counts_paging_, counts) && counts) paging_.take(last_ticks_);
}

uint64_t ThreadWriter::write_paging(uint64_t now) {
  const format::PagingRecord paging = paging_.take(now);
  paging_ticks_ = std::max(now, read_now());
  write_at(paging_ticks_, format::RecorderTimeRecord{paging_ticks_ - now});
  if (paging.page_faults + paging.released_pages + paging.regained_pages != 0)
    write_at(last_ticks_, paging);
  return last_ticks_;
}

// A reader works out the contexts in backward for itself, and a compiler's calls have none.
ContextId ThreadWriter::calling_context() const {
  for (auto span = open_.rbegin(); span != open_.rend(); ++span) {
    const auto is_phase = [&](format::Phase phase) {
      return span->type == RecordType::kPhase && span->id == static_cast<uint32_t>(phase);
    };
    if (span->type == RecordType::kModule) return span->context;
    if (is_phase(format::Phase::kGc)) break;
    if (span->type == RecordType::kNode || is_phase(format::Phase::kBackward) ||
        is_phase(format::Phase::kCompile)) {
      return ContextId::kUndefined;
    }
  }
  return ContextId::kOutside;
}

ContextId ThreadWriter::context_of_call(ContextId caller, ModuleId module, NameId method) {
  const ContextKey key{caller, module, method};
  if (next_context_ < contexts_.size() && contexts_[next_context_].key == key) [[likely]] {
    return contexts_[next_context_++].context;
  }
  if (caller == ContextId::kUndefined || !session_->defines_contexts())
    return ContextId::kUndefined;
  const uint64_t fingerprint =
      mix(mix(static_cast<uint64_t>(caller) << 32U | static_cast<uint64_t>(module)) ^
          static_cast<uint64_t>(method));
  auto found = context_places_.find(fingerprint);
  if (found == context_places_.end()) {
    contexts_.push_back({key, Recorder::get().define_context(*session_, key)});
    found = context_places_.emplace(fingerprint, contexts_.size() - 1).first;
  }
  next_context_ = found->second;
  return contexts_[next_context_++].context;
}

[[gnu::hot]] void ThreadWriter::begin_module(const void* key, ModuleId module, NameId method) {
  if (module <= last_older_module_ && !older_modules_.contains(module)) [[unlikely]] {
    Recorder::get().require_module(module);
    older_modules_.insert(module);
  }
  const ContextId context = context_of_call(calling_context(), module, method);
  write(format::ModuleRecord{module, method});
  open_.push_back({key, static_cast<uint32_t>(module), RecordType::kModule, true, method, context});
}

void ThreadWriter::begin_phase(const void* key, format::Phase phase, NameId name) {
  write(format::PhaseRecord{phase, name});
  open_.push_back({key, static_cast<uint32_t>(phase), RecordType::kPhase, true});
}

void ThreadWriter::begin_forward(const void* key) {
  if (open_.empty() || open_.back().id == static_cast<uint32_t>(format::Phase::kOptimizer)) {
    begin_phase(key, format::Phase::kForward, {});
  }
}

NameId ThreadWriter::outermost_call() const {
  const auto call =
      std::ranges::find_if(open_, [](auto& it) { return it.type <= RecordType::kNode; });
  return call != open_.end() ? static_cast<NameId>(call->id) : NameId();
}

format::Cost ThreadWriter::cost_of(const void* key, format::Level level) const {
  using format::Cost;
  if (open_.empty() || open_.back().key != key) return Cost::kScope;
  if (open_.back().type == RecordType::kNode) {
    const auto either = [this](Cost accumulation, Cost other) {
      return is_timed_as_accumulation_ ? accumulation : other;
    };
    if (level == format::Level::kModules) return either(Cost::kAccumulation, Cost::kNode);
    if (level == format::Level::kOps) return either(Cost::kAccumulationRange, Cost::kNodeRange);
    return either(Cost::kAccumulationRangeAtShapes, Cost::kNodeRangeAtShapes);
  }
  const bool is_nested = open_.size() > 1 && open_[open_.size() - 2].type <= RecordType::kNode;
  if (level != format::Level::kShapes) return is_nested ? Cost::kNestedOperator : Cost::kOperator;
  const bool has_callers_line = is_nested && open_.size() <= positions_.size() &&
                                positions_[open_.size() - 1] == positions_[open_.size() - 2];
  return has_callers_line ? Cost::kNestedCall : Cost::kCall;
}

void ThreadWriter::begin_region(const void* key, const Region& region) {
  const ContextId caller = calling_context();
  if (defined_.insert(mix(mix(region.id) ^ static_cast<uint64_t>(caller))).second) [[unlikely]] {
    Recorder::get().define_region(*session_, region);
    std::vector<ContextId> contexts = {caller};
    for (const auto& [outer, module, parameters] : region.layers) {
      contexts.push_back(module == ModuleId::kNone ? contexts[outer]
                                                   : context_of_call(contexts[outer], module, {}));
    }
  }
  write(format::RegionRecord{region.id});
  open_.push_back(
      {key, static_cast<uint32_t>(format::RegionRecord::kType), RecordType::kExtension, true});
}

void ThreadWriter::require_call_sites(const CallSites& graph) {
  if (defined_.insert(graph.first_id).second) Recorder::get().define_call_sites(*session_, graph);
  last_graph_ = graph.first_id;
}

void ThreadWriter::write_root_call(uint32_t call_class, const RootCall& call) {
  if (!make_room()) return;
  const uint64_t now = std::max({read_now(), call.start_ticks, call.end_ticks});
  const uint64_t end_ticks = std::max(call.start_ticks, call.end_ticks);
  write_at(now, format::RootCallRecord{call_class, now - call.start_ticks, now - end_ticks});
}

void ThreadWriter::end_out_of_order(const void* key) {
  const auto found = std::find_if(open_.rbegin(), open_.rend(),
                                  [key](const OpenSpan& span) { return span.key == key; });
  if (found == open_.rend()) return;
  write(format::EndBelowRecord{found - open_.rbegin()});
  open_.erase(std::next(found).base());
}

void ThreadWriter::begin_scope(const void* key, NameId name, bool asynchronous) {
  write(format::ScopeBeginRecord{name, reinterpret_cast<uintptr_t>(key), asynchronous});
  ++open_scopes_;
}

void ThreadWriter::end_scope(const void* key) {
  if (open_scopes_ > 0) {
    --open_scopes_;
  } else if (session_->step_state().level < format::Level::kModules) {
    return;
  }
  write(format::ScopeEndRecord{reinterpret_cast<uintptr_t>(key)});
}

}  // namespace opscope::record
