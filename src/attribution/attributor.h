// Completes an importer's events, whatever their source: pairs begins with ends, works out self
// times, gives each event its step, activity and module, and drops the steps that are not wanted.
#pragma once

#include <map>
#include <unordered_map>

#include "attribution/allocation_tracker.h"
#include "attribution/collective_tracker.h"
#include "attribution/context_tree.h"
#include "attribution/flops.h"
#include "attribution/kind_filter.h"
#include "attribution/kind_tracker.h"
#include "attribution/launch_tracker.h"
#include "attribution/recorder_time.h"
#include "attribution/region_table.h"
#include "attribution/sequence_map.h"
#include "model/observer.h"

namespace opscope::attribution {

class alignas(64) Attributor {
 public:
  /// It changes the process only in finish(), so others may read the process meanwhile.
  /// With `known_contexts`, which start as Process::contexts do, it needs no record after the steps
  /// that `filter` admits.
  Attributor(const Process& process, StepFilter filter,
             std::span<const Context> known_contexts = {});

  /// Call before the first event. The filter must outlive this.
  void keep_only(KindFilter& kind) { kind_filter_ = &kind; }

  /// Replaces `out`, which is valid as long as `in` is.
  void attribute(const Batch& in, Batch& out);

  /// Later events would change nothing, and are ignored.
  [[nodiscard]] bool is_done() const { return is_done_; }
  /// If the events did not start at the start of the trace: some of those reported may be wrong.
  [[nodiscard]] bool needs_earlier_events() const {
    return needs_earlier_ || lost_[Loss::kWorkWithoutLaunch] != 0 ||
           lost_[Loss::kWorkWithoutCapture] != 0;
  }

  /// Replaces `out` with the last events, and tells the process what is known by now.
  void finish(int64_t now_ns, Process& process, Batch& out);

 private:
  /// An open operator, node or scope.
  struct Call {
    Call() = default;
    Call(const Event& begin, uint64_t own_key, bool is_reported)
        : span(begin), key(own_key), reported(is_reported) {}

    Event span = {};
    uint64_t key = 0;  // A scope's own; otherwise the serial of its StackEntry.
    bool reported = false;
    uint64_t owner_serial = 0;   // Of a scope that gives its time to a module.
    bool runs_tangents = false;  // The products in it are forward-mode AD's, beside its own.
  };

  struct NodeOwner {
    SequenceMap::Owner owner = {};
    uint64_t pass = 0;
    bool has_post_hooks = false;
    bool is_unknown = false;  // Its forward came before the first event.
    // Once it has ended. A compiled graph's node ends in the context of its wrappers.
    int64_t end_ns = 0;
    ContextIndex last_context = kOutside;
  };

  /// An open span that owns the thread's time: a module, a phase, a region or a node.
  struct Owner {
    EventKind kind = EventKind::kPhase;
    Direction direction = Direction::kForward;
    Activity activity = Activity::kOther;
    bool reported = false;
    ContextIndex context = kOutside;
    uint64_t serial = 0;
    NodeOwner as_node = {};
    NodeOwner last_node = {};  // The last one that ran directly inside this span.
  };

  struct StackEntry {
    uint64_t serial;
    bool is_call = false;
    bool is_owner = false;
    bool is_compile_phase = false;
    bool is_incomplete = false;  // It predates the events, and they do not say all about it.
  };

  /// A region, or a node that runs its backward.
  struct OpenGraph {
    PlacedRegion* region;
    uint64_t serial;    // Of its owner.
    Activity activity;  // Of its caller.
    bool has_begun = false;
    const PlacedSite* site = nullptr;
    uint64_t kernel_call = 0;               // The key of the site's call, if it has one.
    std::span<const uint32_t> layers = {};  // Those that are open, with their spans.
    std::vector<Event> spans = {};
    std::vector<bool> has_span = {};  // By layer.
  };

  struct Thread {
    uint32_t index = 0;
    uint64_t os_thread = 0;
    std::vector<StackEntry> stack;
    std::vector<Call> calls;
    std::vector<Owner> owners = {{}};    // The first stands for "outside", and stays.
    std::vector<Event> reported_owners;  // The spans of those that are reported and no nodes.
    int64_t call_since_ns = 0;
    int64_t owner_since_ns = 0;
    int64_t node_end_ns = 0;  // Of its latest.
    ThreadRecorderTime recorder;
    int64_t data_wait_since_ns = INT64_MAX;  // Unless the thread loads the data itself.
    NameIndex source = 0;                    // Of the latest call that had arguments.
    bool after_gap = false;
    std::optional<uint64_t> sequence;  // Autograd's, as last recorded.
    uint32_t nodes_made = 0;           // In modules, since its last root call.
    std::optional<uint64_t> request;   // The step that it serves.
    std::vector<OpenGraph> graphs;
    int64_t compiled_since_ns = 0;  // When it last entered or left what torch.compile returned.
    int64_t guards_since_ns = INT64_MIN;
    NameIndex graph_break = 0;     // The latest since then.
    NameIndex break_in_slice = 0;  // The one that the next slice is a cost of.
    // While a compilation is open, the thread's calls are the compiler's own.
    std::vector<Event> compile_phases;
    std::vector<Event> graph_breaks;
    std::vector<size_t> compiling;  // The open ones among the phases.

    [[nodiscard]] bool is_between_nodes() const {
      return owners.back().kind == EventKind::kPhase &&
             owners.back().activity == Activity::kBackward &&
             (calls.empty() || calls.back().span.kind == EventKind::kScope);
    }

    /// Whether the innermost owner is the last of the graphs.
    [[nodiscard]] bool is_in_graph() const {
      return !graphs.empty() && graphs.back().serial == owners.back().serial;
    }
  };

  void add(std::span<const Event> events);
  [[gnu::noinline]] Thread& thread_of(const Event& event);
  [[gnu::noinline]] void add_other(Thread& thread, const Event& event);
  void filter_attributed(const Event& event);
  void begin_step(const Event& event);
  void end_step(Event step);
  void begin_request(Thread& thread, const Event& event);
  void note_sequence(Thread& thread, const Event& event);
  void add_root_call(Thread& thread, Event call);
  void add_sample(Event sample);
  /// Sets step_ and reporting_, which depend on the thread where steps are requests.
  void enter_step_of(const Thread& thread);
  void charge_all(int64_t now_ns);
  [[nodiscard]] bool has_reported_spans() const;

  void begin_span(Thread& thread, const Event& event);
  void begin_node(Thread& thread, const Event& event);
  void begin_module(Thread& thread, const Event& event);
  void begin_phase(Thread& thread, const Event& event, Phase phase);
  void begin_async_scope(const Thread& thread, const Event& event);
  void describe(Thread& thread, const Event& event);
  void count_flops(Thread& thread);
  void end(Thread& thread, const Event& event);
  void end_scope(Thread& thread, const Event& event);
  void skip_gap(Thread& thread);
  void count_unfinished(const Thread& thread);

  /// For what the recorder has done since the thread's last event.
  void add_cost(Thread& thread, int64_t ns);
  static void add_paging(Thread& thread, const Event& event);
  /// The call must have its `outermost`.
  int64_t cost_of(const Event& call, bool is_nested);
  void end_asynchronous(const Event& scope);
  void add_recorder_time(Event& step);

  void nest(Thread& thread, Event& span, Call* outer);
  void add_leaf(Thread& thread, const Event& event);
  Call& push_call(Thread& thread, const Event& event, uint64_t key);
  void pop_call(Thread& thread, int64_t now_ns, std::vector<Call>::iterator call);
  void end_call(Thread& thread, int64_t now_ns, uint64_t key);
  void push_owner(Thread& thread, const Event& event, Owner owner);
  void pop_owner(Thread& thread, int64_t now_ns, uint64_t serial);
  bool end_scope_on(Thread& thread, const Event& event);
  void charge(Thread& thread, int64_t now_ns);
  void charge_to(Thread& thread, int64_t now_ns, ContextIndex context, Direction direction,
                 Activity activity);
  NodeOwner owner_of_node(const Event::Begin& node, const NodeOwner& previous);
  /// The event, with where the thread is now.
  /// In place, since copying an event that has just been written stalls the processor.
  void set_context(const Thread& thread, Event& event) const;
  [[nodiscard]] Event with_context(const Thread& thread, Event event) const;

  [[gnu::noinline]] void begin_scope(Thread& thread, const Event& event);
  ContextIndex context_named_by(NameIndex scope);
  [[nodiscard]] ContextIndex data_parallel_context() const;
  void begin_collective(Thread& thread, const Event& event);
  void end_collective(const Event& event);

  void note_compiled_call(Thread& thread, const Event& event);
  [[gnu::noinline]] void begin_region(Thread& thread, const Event& event);
  void enter_call_site(Thread& thread, const Event& event);
  void move_to_site(Thread& thread, const PlacedSite* site, int64_t now_ns);
  void move_to_layers(Thread& thread, std::span<const uint32_t> layers, int64_t now_ns);
  Event& begin_layer(Thread& thread, ContextIndex context, int64_t now_ns);
  [[gnu::noinline]] void charge_graph(Thread& thread, int64_t now_ns);
  [[gnu::noinline]] void end_graph(Thread& thread, int64_t now_ns, uint64_t serial);
  static Activity activity_in(const OpenGraph& graph, ContextIndex context);
  static const PlacedSite* current_site(const Thread& thread);
  static SequenceMap::Owner owner_of_new_nodes(const Thread& thread);

  [[gnu::noinline]] void begin_compile_phase(Thread& thread, const Event& event);
  [[gnu::noinline]] void end_compile_phase(Thread& thread, int64_t now_ns);
  static void note_compilation(Thread& thread, const Event& event);

  const Process& process_;
  const std::vector<std::string>& names_;
  NameIndex guards_name_;  // Of the range that Dynamo checks them in.
  bool is_attributed_;
  bool may_stop_early_;
  bool reporting_ = false;
  bool needs_earlier_ = false;
  bool is_done_ = false;
  StepFilter filter_;
  Batch* out_ = nullptr;
  Losses lost_;
  ContextTree contexts_;
  RegionTable regions_;
  AllocationTracker allocations_;
  LaunchTracker launches_;
  KindTracker kinds_;
  CollectiveTracker collectives_{process_};
  std::unordered_map<NameIndex, ContextIndex> named_contexts_;  // By scope.
  uint64_t data_parallel_step_ = UINT64_MAX;                    // That of the last collective.
  uint32_t buckets_ = 0;                                        // So far in that step.
  ContextIndex data_parallel_ = kOutside;
  EventCosts costs_;
  FirstCalls first_calls_;
  HiddenTime hidden_;
  ThreadRecorderTime of_ended_threads_;  // The most of any that ended in this step.
  KindFilter* kind_filter_ = nullptr;
  std::map<uint32_t, Thread> threads_;
  std::map<uint32_t, uint64_t> os_threads_;
  std::unordered_map<uint64_t, SequenceMap> sequences_;
  std::unordered_map<uint64_t, Call> asynchronous_;
  std::vector<std::optional<FlopRule>> flop_rules_;           // By name, once looked up.
  std::vector<std::shared_ptr<const Signature>> signatures_;  // Of the calls that are open.
  size_t sent_contexts_ = 1;
  uint64_t serial_ = 0;
  Event step_begin_ = {.step_info = {.level = Level::kOff}};  // The latest.
  uint64_t step_ = 0;
  int64_t reported_since_ns_ = 0;
  WallTime wall_;
};

}  // namespace opscope::attribution
