// Turns a process's raw begins and ends into spans and slices: works out self times, and which
// module each stretch of forward and backward belongs to. Sources call it in time order.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "attribution/context_tree.h"
#include "attribution/flops.h"
#include "attribution/sequence_map.h"
#include "model/model.h"

namespace opscope::attribution {

struct NodeOrigin {
  uint64_t forward_thread = 0;
  std::optional<uint64_t> sequence;  // AccumulateGrad has none.
  uint64_t pass = 0;                 // Zero if the span covers the hooks too.
  bool has_pre_hooks = false;
  bool has_post_hooks = false;
};

class Attributor {
  /// An open operator, node or scope.
  struct Call {
    Span span;
    uint64_t key = 0;  // A scope's own; otherwise the serial of its Nested entry.
    bool reported = false;
    std::shared_ptr<const Signature> signature = {};
  };

  struct FinishedNode {
    SequenceMap::Owner owner = {};
    uint64_t pass = 0;
    bool has_post_hooks = false;
  };

  /// An open span that owns the thread's time: a module, a phase or a node.
  struct Owner {
    Span span;
    Activity activity = Activity::kOther;
    uint64_t serial = 0;
    bool reported = false;
    FinishedNode as_node;
    FinishedNode last_node;  // The last one that ran directly inside this span.
  };

  struct Nested {
    uint64_t serial;
    bool is_call;
    bool is_owner;
    bool is_compile_phase = false;
  };

 public:
  class Thread {
    friend class Attributor;
    uint32_t index_ = 0;
    uint64_t os_thread_ = 0;
    std::vector<Nested> nested_;
    std::vector<Call> calls_;
    std::vector<Owner> owners_ = {{}};  // The first stands for "outside", and stays.
    int64_t call_since_ns_ = 0;
    int64_t owner_since_ns_ = 0;
    NameIndex source_ = 0;  // Of the latest call that had one.
    bool after_gap_ = false;
    Compilation compilation_;  // While one is open, the thread's calls are the compiler's own.
    std::vector<size_t> compiling_;  // Its open phases.
  };

  /// The process's names and modules must be complete.
  Attributor(Process& process, Observer& observer);

  Thread& add_thread(uint32_t index, uint64_t os_thread);
  /// Frees a thread that has no more records, unless it has open spans.
  void retire(Thread& thread);
  /// Records are missing here: forgets the thread's open spans, and counts them.
  void skip_gap(Thread& thread);

  void begin_operator(Thread& thread, int64_t now_ns, NameIndex name);
  void begin_node(Thread& thread, int64_t now_ns, NameIndex name, const NodeOrigin& origin);
  void begin_module(Thread& thread, int64_t now_ns, ModuleIndex module, NameIndex method = 0);
  void begin_phase(Thread& thread, int64_t now_ns, Phase phase);
  /// The thread's time belongs to `activity` until the matching end(). It makes no span.
  void begin_activity(Thread& thread, int64_t now_ns, Activity activity);
  /// The outermost of these is one compilation.
  void begin_compile_phase(Thread& thread, int64_t now_ns, NameIndex name);
  void note_compilation(Thread& thread, format::Note note, NameIndex text);
  /// A root module's call has just begun.
  void note_inputs(const Thread& thread, const std::string& shapes);
  /// Says where the call that has just begun was made, and what it received. Either may be empty.
  void describe(Thread& thread, NameIndex source, std::shared_ptr<const Signature> signature);
  /// Marks the innermost span as begun before the records did: it owns time, but is no call.
  void mark_restated(Thread& thread);
  /// Ends the span that has `still_open` later ones above it.
  void end(Thread& thread, int64_t now_ns, uint64_t still_open = 0);

  void begin_scope(Thread& thread, int64_t now_ns, NameIndex name, uint64_t key, bool asynchronous);
  void end_scope(Thread& thread, int64_t now_ns, uint64_t key);

  /// The nodes that this thread created since its last call belong to its current module, and to
  /// the source of the latest call that was described.
  void note_sequence(Thread& thread, uint64_t engine_thread, uint64_t next_sequence);

  /// Cuts every thread's slice here. What follows is in `step`, and may not be reported.
  void cut(int64_t now_ns, uint64_t step, bool reporting);
  [[nodiscard]] uint64_t step() const { return step_; }
  [[nodiscard]] bool is_reporting() const { return reporting_; }
  [[nodiscard]] static Whereabouts whereabouts(const Thread& thread);

  /// Notes where each thread was, and counts the spans that never ended.
  void finish(int64_t now_ns = 0);

 private:
  void push_call(Thread& thread, int64_t now_ns, SpanKind kind, NameIndex name, uint64_t key) const;
  void pop_call(Thread& thread, int64_t now_ns, std::vector<Call>::iterator call);
  void push_owner(Thread& thread, Span span, Activity activity);
  void pop_owner(Thread& thread, int64_t now_ns, uint64_t serial);
  bool end_scope_on(Thread& thread, int64_t now_ns, uint64_t key);
  void charge(Thread& thread, int64_t now_ns);
  void charge_to(Thread& thread, int64_t now_ns, ContextIndex context, Direction direction,
                 Activity activity);
  SequenceMap::Owner owner_of_node(const NodeOrigin& origin, const FinishedNode& previous);
  bool skip_for_compiler(Thread& thread);
  void end_compile_phase(Thread& thread, int64_t now_ns);
  int64_t count_flops(const Thread& thread);
  void count_unfinished(const Thread& thread);

  Process& process_;
  Observer& observer_;
  ContextTree contexts_;
  std::map<uint32_t, Thread> threads_;
  std::unordered_map<uint64_t, SequenceMap> sequences_;
  std::unordered_map<uint64_t, Call> asynchronous_;
  std::vector<std::optional<FlopFormula>> formulas_;  // By name, once looked up.
  uint64_t serial_ = 0;
  uint64_t step_ = 0;
  bool reporting_ = false;
};

}  // namespace opscope::attribution
