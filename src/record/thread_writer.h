// Writes one thread's records into one session. Only that thread touches it, so the steady state
// takes no lock and allocates nothing.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "record/clock.h"
#include "record/engine.h"
#include "record/paging_counter.h"
#include "record/session.h"

namespace opscope::record {

class ThreadWriter {
  using RecordType = format::RecordType;

 public:
  explicit ThreadWriter(const std::shared_ptr<Session>& session);
  ThreadWriter(std::shared_ptr<Session> session, uint32_t stream);
  ThreadWriter(const ThreadWriter&) = delete;
  ThreadWriter& operator=(const ThreadWriter&) = delete;
  ~ThreadWriter();

  [[nodiscard]] Session& session() const { return *session_; }

  /// With a budget, a second writer has the steps and phases, so that they can outlast the rest.
  /// Otherwise null.
  [[nodiscard]] ThreadWriter* step_writer() const { return step_writer_.get(); }
  /// The one for steps and root calls.
  ThreadWriter& for_steps() { return step_writer_ ? *step_writer_ : *this; }

  template <class Record>
  [[gnu::always_inline]] void write(const Record& record) {
    if (make_room()) write_at(begin_event(), record);
  }

  [[gnu::always_inline]] void begin_operator(const void* key, NameId name) {
    write(format::OperatorRecord{name});
    open_.push_back({key, static_cast<uint32_t>(name), RecordType::kOperator, false});
  }

  void begin_module(const void* key, ModuleId module, NameId method);
  void begin_phase(const void* key, format::Phase phase, NameId name);
  /// Does nothing inside a phase that modules are a part of.
  void begin_forward(const void* key);
  void begin_region(const void* key, const Region& region);
  /// With `is_first`, what the kernel has counted for the thread is not the step's.
  void write_step(format::StepRecord record, bool is_first);
  void write_root_call(uint32_t call_class, const RootCall& call);

  /// `site` counts from one in its graph, and zero stands for none.
  void enter_call_site(const CallSites& graph, uint64_t site) {
    if (graph.first_id != last_graph_) [[unlikely]] {
      require_call_sites(graph);
    }
    write(format::CallSiteRecord{site == 0 ? 0 : graph.first_id + site - 1});
  }

  /// Asking a node for its hooks costs a quarter of recording it. So until one has had any, only a
  /// node that comes late enough for a hook to have run before it is asked.
  [[gnu::always_inline]] void begin_node(const void* key, NameId name, const NodeOrigin& origin) {
    if (make_room()) {
      const uint64_t now = begin_event();
      const bool is_late = now - std::exchange(last_node_ticks_, now) > late_node_ticks_;
      const uint8_t hooks =
          origin.hooks != nullptr && (is_late || has_seen_hooks_) ? origin.hooks() : 0;
      has_seen_hooks_ |= hooks != 0;
      // After a compiled backward, which is one node, only its parameter tells whose a node is.
      const bool needs_parameter =
          origin.sequence == -1 && last_graph_ != 0 && origin.parameter != nullptr;
      // A timing that holds the lookup is too long for the ratio of an AccumulateGrad.
      is_timed_as_accumulation_ = origin.sequence == -1 && !needs_parameter;
      const uint64_t made_by = needs_parameter ? origin.parameter() : origin.forward_thread;
      const uint64_t sequence_plus_one = static_cast<uint64_t>(origin.sequence) + 1;
      if (origin.pass == -1 && hooks == 0) {
        write_at(now, format::NodeRangeRecord{name, made_by, sequence_plus_one});
      } else {
        write_at(now, format::NodeRecord{name, made_by, sequence_plus_one, origin.pass + 1, hooks});
      }
    }
    open_.push_back({key, static_cast<uint32_t>(name), RecordType::kNode, origin.makes_nodes});
  }

  /// Writes a record that has a text, of at most format::kMaxArgumentBytes, and no time.
  template <class Record>
  void write_text(const Record& record, std::string_view text) {
    if (make_room(text.size())) out_.append(record, 0, text);
  }

  /// Begins an operator. Each chunk holds what a call received once, and calls refer to that.
  /// `fingerprint` stands for all of it. Where it is new, `describe(slot)` must call
  /// write_signature.
  template <class Describe>
  [[gnu::always_inline]] void begin_call(const void* key, uint64_t fingerprint, NameId name,
                                         Describe describe) {
    if (signatures_.empty()) make_signature_slots();
    make_room();  // First, since a new chunk forgets the signatures.
    size_t slot = fingerprint % format::kSignatureSlots;
    if (signatures_[slot] != fingerprint && signatures_[slot] != 0) slot ^= 1U;
    if (signatures_[slot] != fingerprint) [[unlikely]] {
      describe(slot);
      signatures_[slot] = fingerprint;
    }
    write(format::CallRecord{slot});
    open_.push_back({key, static_cast<uint32_t>(name), RecordType::kOperator, false});
  }

  /// Leaves room for the call that follows, which must be in the same chunk.
  void write_signature(const format::SignatureRecord& record, std::string_view arguments) {
    if (make_room(arguments.size() + format::kMaxRecordBytes)) out_.append(record, 0, arguments);
  }

  /// Notes where the program stood when the innermost span began.
  void set_position(uint64_t position) {
    if (positions_.size() < open_.size()) grow_positions();
    if (!open_.empty()) positions_[open_.size() - 1] = position;
  }

  /// Whether the innermost span is an operator or a node, and the program has not moved since.
  [[nodiscard]] bool is_still_at(uint64_t position) const {
    return is_in_call() && open_.size() <= positions_.size() &&
           positions_[open_.size() - 1] == position;
  }

  /// False unless the innermost span has this key, and is an operator or a node that makes none.
  [[gnu::always_inline]] bool end_call(const void* key) {
    if (open_.empty() || open_.back().key != key || !is_in_call() || is_in_owner()) return false;
    write(format::EndRecord{});
    open_.pop_back();
    return true;
  }

  /// Ignores a span that began before the session or outside its window.
  [[gnu::always_inline]] void end(const void* key) {
    if (open_.empty()) return;
    if (open_.back().key != key) [[unlikely]] {
      end_out_of_order(key);
      return;
    }
    write(format::EndRecord{});
    open_.pop_back();
  }

  /// Whether the innermost span is one that autograd nodes can belong to.
  [[nodiscard]] bool is_in_owner() const { return !open_.empty() && open_.back().owns_nodes; }

  /// Whether the innermost span is an operator or a node.
  [[nodiscard]] bool is_in_call() const {
    return !open_.empty() && open_.back().type <= RecordType::kNode;
  }

  /// The name of the first open operator or node, if there is one.
  [[nodiscard]] NameId outermost_call() const;

  /// Whether the latest event may have taken time that has a RecorderTimeRecord, here or in the
  /// writer of steps.
  bool take_has_recorder_time() {
    const bool in_steps = step_writer_ && step_writer_->take_has_recorder_time();
    return std::exchange(has_changed_chunk_, false) || in_steps ||
           std::exchange(paging_ticks_, UINT64_MAX) == last_ticks_;
  }

  /// The kind of the event that has just begun with this key, at this level.
  [[nodiscard]] format::Cost cost_of(const void* key, format::Level level) const;

  /// Scopes may overlap and may end on another thread, so the reader pairs them by key.
  void begin_scope(const void* key, NameId name, bool asynchronous);
  void end_scope(const void* key);

  /// Tells the reader that the autograd nodes made since the last call belong to the open span.
  void note_sequence(uint64_t engine_thread, uint64_t sequence) {
    if (sequence == sequence_ || !make_room()) return;
    sequence_ = sequence;
    // Outside every span, the record before it may be of a much earlier step.
    write_at(open_.empty() ? read_now() : last_ticks_,
             format::SequenceRecord{engine_thread, sequence});
  }

 private:
  struct OpenSpan {
    const void* key;
    uint32_t id;
    RecordType type;
    bool owns_nodes;
    // Of a module.
    NameId method = {};
    ContextId context = ContextId::kUndefined;
  };

  struct ContextCall {
    ContextKey key;
    ContextId context;
  };

  // Clamped, since a thread that changes core may see the TSC step back a few ticks.
  [[nodiscard]] uint64_t read_now() const { return std::max(read_ticks(clock_), last_ticks_); }

  /// Returns the event's time. Call make_room() first.
  [[gnu::always_inline]] uint64_t begin_event() {
    const uint64_t now = read_now();
    if (counts_paging_ && paging_.is_due(now)) [[unlikely]] {
      return write_paging(now);
    }
    return now;
  }
  [[gnu::cold, gnu::noinline]] uint64_t write_paging(uint64_t now);

  template <class Record>
  [[gnu::always_inline]] void write_at(uint64_t now, const Record& record) {
    out_.append(record, now - last_ticks_);
    last_ticks_ = now;
  }

  /// For a record, and for the two of write_paging() before it.
  bool make_room(size_t text_bytes = 0) {
    constexpr size_t kPagingBytes = format::kMaxExtensionBytes<format::RecorderTimeRecord> +
                                    format::kMaxExtensionBytes<format::PagingRecord>;
    return out_.has_room(text_bytes + kPagingBytes) || next_chunk();
  }
  [[gnu::cold, gnu::noinline]] bool next_chunk();
  [[gnu::noinline]] void make_signature_slots() { signatures_.resize(format::kSignatureSlots); }
  [[gnu::noinline]] void grow_positions() { positions_.resize(open_.size()); }
  [[nodiscard]] ContextId calling_context() const;
  ContextId context_of_call(ContextId caller, ModuleId module, NameId method);
  void require_call_sites(const CallSites& graph);
  [[gnu::cold]] void end_out_of_order(const void* key);

  // What an operator touches comes first, in one cache line.
  alignas(64) format::Appender out_;
  uint64_t last_ticks_ = 0;
  std::vector<OpenSpan> open_;
  format::ClockKind clock_;
  bool has_seen_hooks_ = false;
  bool is_timed_as_accumulation_ = false;
  bool counts_paging_ = false;
  ModuleId last_older_module_;
  uint64_t last_node_ticks_ = 0;
  uint64_t late_node_ticks_;
  uint64_t last_graph_ = 0;
  std::shared_ptr<Session> session_;
  std::unique_ptr<ThreadWriter> step_writer_;
  std::unique_ptr<format::Chunk> chunk_;
  uint64_t sequence_ = UINT64_MAX;
  uint64_t open_scopes_ = 0;
  uint32_t stream_;
  uint32_t chunks_ = 0;
  bool has_changed_chunk_ = false;
  ThreadUsageMeter usage_;
  PagingCounter paging_;
  uint64_t paging_ticks_ = UINT64_MAX;  // When that was last written.
  std::vector<uint64_t> signatures_;    // The fingerprints of those in this chunk, by slot.
  std::vector<uint64_t> positions_;     // Beside `open_`.
  IdSet<ModuleId> older_modules_;       // Those that this thread has required.
  // In the order in which they first ran, which later steps mostly repeat.
  std::vector<ContextCall> contexts_;
  size_t next_context_ = 0;
  std::unordered_map<uint64_t, size_t> context_places_;  // By the fingerprint of a ContextKey.
  // The first ids of graphs, and fingerprints of regions with their callers, that are defined.
  std::unordered_set<uint64_t> defined_;
};

}  // namespace opscope::record
