// The one event type. Importers produce it, the attributor completes it, and every analysis and
// exporter consumes it. Events stream past in batches, so memory does not grow with the trace.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opscope {

// Indices into the vectors of one Process.
using NameIndex = uint32_t;
using ModuleIndex = uint32_t;
using ContextIndex = uint32_t;
using StackIndex = uint32_t;  // Of Python frames.
using KindIndex = uint32_t;   // A kind of work.

inline constexpr ModuleIndex kNoModule = 0;
inline constexpr ContextIndex kOutside = 0;
inline constexpr int32_t kCpu = -1;

// Every process's kinds start with these.
inline constexpr KindIndex kNoKind = 0;
inline constexpr KindIndex kTrain = 1;
inline constexpr KindIndex kEval = 2;
inline constexpr KindIndex kPrefill = 3;
inline constexpr KindIndex kDecode = 4;
inline constexpr std::array<std::string_view, 5> kKindNames = {"", "train", "eval", "prefill",
                                                               "decode"};

/// Exports store the values up to kCompile, so new kinds go after it.
enum class EventKind : uint8_t {
  // Spans. An importer sends one when it begins, and the attributor when it has ended.
  kOperator,
  kNode,  // Of autograd's graph.
  kScope,
  kModule,
  kPhase,
  /// A call of a device's runtime or driver, such as a launch or a synchronisation. It comes whole
  /// when it begins, and is part of the self time of the operator that made it.
  kRuntime,
  // Device work. It comes in the order of its starts, is reported if the step that launched it is,
  // and may come after that step's end.
  kKernel,
  kCopy,
  kMemset,
  /// An allocation or a free. It comes for steps that are not reported too, since their blocks may
  /// still be live in those that are.
  kMemory,
  /// Comes after the step's slices.
  kStep,
  /// One phase of a run of torch.compile or of opscope's tracer. When the run has ended, its phases
  /// come together in preorder, the first covering it all, and then its kGraphBreak events.
  kCompile,
  kGraphBreak,
  /// A stretch of one thread's time with a single owner. A thread's slices never overlap, and none
  /// crosses the end of a step. Time in no module and no phase has no slice.
  kSlice,
  /// A root module was called.
  kInputs,
  /// One run of a model has ended: a call of a root module, or of a method such as `decode`.
  kRootCall,
  /// Where a Python thread was at one instant. `id` is its stack. An importer gives the thread in
  /// `correlation`, so that a thread which only waits costs the attributor nothing.
  kSample,
  /// What the process got of the machine, between the event's start and its end.
  kCpuUsage,
  /// A collective, a send or a receive, from its issue to its end, or on a device its kernel's
  /// time.
  /// It comes when it has ended or the records have, and its signature says what it was.
  kCollective,
  /// An allocation has failed, with the message in `id`. It comes again for each module that it
  /// leaves.
  kOutOfMemory,

  // Only importers send these, and the attributor uses them up.
  kEnd,         // Of a span other than a scope. `id` counts the later spans that stay open.
  kAsyncScope,  // Begins a scope beside which the thread does other work.
  kScopeEnd,    // Of the scope with this correlation, on any thread.
  kActivity,    // The thread's time belongs to `activity` until the matching kEnd.
  kArguments,   // The source and signature of the innermost call.
  kSequence,    // The nodes that the thread made before `begin.sequence` are its current module's.
  kFree,        // Of the block at the address in `correlation`. Its size may be given.
  kStepBegin,   // What follows is in `step`, and was recorded at `step_info.level`.
  kRequestBegin,     // What the thread does until its kRequestEnd is in `step`.
  kRequestEnd,       // Has all that a kStep has.
  kCompileFunction,  // These three give a text about the open compilation.
  kCompileReason,
  kCompileError,
  kCompiledCall,   // The thread enters what torch.compile returned, or leaves it if `id` is zero.
  kRegion,         // Begins a span, which is a call of one of the process's regions.
  kCallSite,       // The innermost region or node comes to one of the process's call sites.
  kGraphNode,      // The thread adds the node in `correlation` to a CUDA graph.
  kGraphNodeCopy,  // The node in `correlation` is a copy of that in `begin.sequence`.
  kThreadBegin,    // `correlation` is the system's id of the thread.
  kThreadEnd,
  kGap,              // Records of the thread are missing here.
  kUnknownSpan,      // Begins a span that is skipped, up to its kEnd.
  kRecorderTime,     // The thread has just spent `self_ns` on the recorder's own work.
  kPaging,           // Likewise, on page faults and on giving pages back.
  kCollectiveBegin,  // These three are as in format/records.h, with the key in `correlation`.
  kCollectiveEnd,
  kCollectiveWait,
  kLastRecord,  // No more runtime calls will come, though a step may still end.
};

inline constexpr std::array<std::string_view, 12> kEventKindNames = {
    "operator", "node", "scope",  "module", "phase", "runtime",
    "kernel",   "copy", "memset", "memory", "step",  "compile"};

/// How much was recorded. At kSteps, which only a budget chooses, it is steps and their phases.
enum class Level : int8_t { kOff = -1, kSteps, kModules, kOps, kShapes };

constexpr std::string_view level_word(Level level) {
  constexpr std::array<std::string_view, 4> kWords = {"steps", "modules", "ops", "shapes"};
  return level < Level::kSteps ? "off" : kWords.at(static_cast<size_t>(level));
}

/// What the modules and operators of a step say of the run.
enum class Coverage : uint8_t {
  kOwnStep,
  kSample,      // They stand for the steps that have none, too.
  kPhasesOnly,  // It has none.
};

/// A part of a training step that is neither a module nor an operator.
enum class Phase : uint8_t { kBackward, kOptimizer, kDataWait, kDataFetch, kGc, kCompile };

/// kRecompute is forward code that checkpointing runs again during backward.
enum class Direction : uint8_t { kForward, kBackward, kRecompute };

enum class ThreadStatus : uint8_t { kRunning, kWaitingForGil, kBlocked };
inline constexpr std::array<std::string_view, 3> kThreadStatusNames = {
    "running", "waiting for the GIL", "blocked"};

/// The part of a step that a stretch of time belongs to.
enum class Activity : uint8_t { kData, kForward, kBackward, kOptimizer, kGc, kCompile, kOther };
inline constexpr size_t kActivities = 7;

/// As every view and export calls it.
constexpr std::string_view activity_word(Activity activity) {
  constexpr std::array<std::string_view, kActivities> kWords = {
      "data", "forward", "backward", "optimizer", "gc", "compile", "other"};
  return kWords.at(static_cast<size_t>(activity));
}

/// Of a Phase, which may be one that a later version exported.
constexpr std::string_view phase_name(uint32_t phase) {
  constexpr std::array<std::string_view, 6> kNames = {"backward",   "optimizer", "data wait",
                                                      "data fetch", "gc",        "compile"};
  return phase < kNames.size() ? kNames.at(phase) : "unknown";
}

struct TensorType {
  std::string dtype;           // As torch spells it, "float32"; empty if unknown.
  std::vector<int64_t> sizes;  // -1 for one that is symbolic or ragged.
};

struct Argument {
  enum class Kind : uint8_t { kValue, kTensor, kTensorList };

  std::string name;  // From the schema; empty where there is none.
  Kind kind = Kind::kValue;
  std::string value = {};  // As Python would print it: "0.5", "[1, 2]", "True", "None".
  std::vector<TensorType> tensors = {};
};

/// What a compiler made a kernel from.
struct KernelOrigin {
  struct Share {
    ContextIndex context = kOutside;
    uint32_t weight = 0;
  };

  std::vector<Share> shares;  // The heaviest first, and that one is not zero.
  std::vector<std::string> operators;
  std::vector<std::string> sources;

  /// Calls `visit(context, ns)` for each share, with times that add up to `total_ns`.
  void split(int64_t total_ns, auto visit) const {
    __int128_t all = 0;
    for (const Share& share : shares) all += share.weight;
    __int128_t so_far = 0;
    for (int64_t given_ns = 0; const Share& share : shares) {
      const auto until_ns = static_cast<int64_t>((so_far += share.weight) * total_ns / all);
      visit(share.context, until_ns - std::exchange(given_ns, until_ns));
    }
  }
};

struct CollectiveType {
  std::string kind;        // "all_reduce".
  std::string group = {};  // Its name. Empty if it is not known.
  std::string ranks = {};  // "0,2", by their ranks in the group. Likewise.
  std::string dtype = {};  // Likewise.
  std::optional<int64_t> bytes = {};
  std::optional<uint64_t> peer = {};  // Of a send or a receive, as a rank of the job.

  auto operator<=>(const CollectiveType&) const = default;
  void serialize(auto& archive) { archive(kind, group, ranks, dtype, bytes, peer); }
};

/// kIssued: nothing tells whether it has finished.
enum class CollectiveState : uint8_t { kFinished, kFailed, kTimedOut, kIssued, kUnfinished };

/// What one call received, or what its kernel came from. Calls that received the same may share
/// one. Make it with make_shared.
struct Signature : std::enable_shared_from_this<Signature> {
  uint64_t serial = 0;  // Not zero, and no other signature of the process has it.
  std::vector<Argument> arguments;
  std::optional<KernelOrigin> origin;
  std::optional<CollectiveType> collective;
};

/// For a kInputs event.
inline std::shared_ptr<const Signature> make_inputs(std::string shapes) {
  auto inputs = std::make_shared<Signature>();
  inputs->arguments.push_back({.name = {}, .value = std::move(shapes)});
  return inputs;
}

struct Event {
  /// What an importer knows of a span that begins.
  struct Begin {
    static constexpr uint64_t kNoSequence = UINT64_MAX;  // AccumulateGrad has none.

    // Of a node: where it was made, and the backward pass, or zero if the span covers the hooks.
    uint64_t forward_thread;
    uint64_t sequence;
    uint64_t pass;
    NameIndex method;  // Of a module, or zero for a call of the module itself.
    bool has_pre_hooks;
    bool has_post_hooks;
    bool has_ended;     // An operator with nothing inside it may come whole, and then has no kEnd.
    bool predates;      // It began before the records that are read: it owns time, but is no call.
    bool resumes;       // Of a module in a compiled graph: the call has had a span before.
    bool is_call_site;  // Of a generated kernel, which has no record but that of its call site.
  };

  /// What the recorder added to a call or a slice, which has no `self_ns`. A wait is shorter by
  /// what it hid, so its time may be negative.
  struct RecorderTime {
    int64_t total_ns;
    int64_t self_ns;
    int64_t paging_ns;  // What it saw go to paging in a slice, or in a call's self time.
  };

  struct Work {
    uint64_t stream;
    int64_t bytes;  // Of a copy or a memset. An importer gives a kernel's graph node here.
    // The runtime call that launched it.
    int64_t launch_start_ns;
    int64_t launch_end_ns;
    NameIndex launch_name;
    NameIndex innermost;   // The operator or node around that call, if there was any.
    NameIndex with_flops;  // The operator around it whose FLOPs are counted.
    uint32_t device;
  };

  struct Memory {
    int64_t bytes;       // Negative for a free.
    int64_t live_bytes;  // On the device, after the change.
    int32_t device;
    bool predates;  // The block is older than the records.
    bool reported;
  };

  struct StepInfo {
    uint64_t samples;
    int64_t preempted_ns;  // The thread was ready to run, but the machine ran something else.
    Level level;
    bool complete;         // False for what follows the last step, and for one partly dropped.
    bool is_request;       // It holds only its own thread's work, and may overlap other steps.
    bool has_named_kind;   // The program gave it its kind, which is then that of all its calls.
    uint32_t page_faults;  // These and the last two are of the thread that ends it.
    int64_t recorder_ns;   // What the recorder added to it.
    int64_t unsliced_recorder_ns;  // The part of that in time which has no slice.
    uint32_t paging_us;
    uint32_t regained_pages;  // That the heap took again after it had given them back.
  };

  struct Paging {
    uint32_t page_faults;
    uint32_t regained_pages;
  };

  struct RootCall {
    int64_t lead_ns;  // Since the end of the step's previous call, if that was of the same kind.
    bool with_gradients;
    bool is_auxiliary;  // Such as a loss. It gets the kind of the call before it.
    bool is_encoder;    // A part of a generating model, which runs before its prefill.
    uint32_t nodes;     // That its thread has made in modules since the previous call.
  };

  struct Sample {
    int64_t ns;      // The time before it that it stands for.
    uint32_t count;  // More than one for a thread that has not moved.
    // Who held the GIL, if it waited for that and anyone did.
    StackIndex holder_stack;
    uint32_t holder_thread;
    ThreadStatus status;
    bool is_main_thread;
  };

  /// As in format::CpuUsageRecord.
  struct CpuUsage {
    int64_t cpu_ns;
    int64_t queued_ns;
    int64_t longest_queued_ns;
    int64_t throttled_ns;
    uint32_t cores;
    uint32_t quota_millicores;
  };

  struct Collective {
    uint64_t sequence;  // Zero if it is not known.
    uint64_t work;      // Only from an importer.
    int64_t issued_ns;
    int64_t exposed_ns;        // On a CPU: for how long its thread waited for it.
    uint32_t bucket_plus_one;  // Of DDP's gradients.
    uint32_t device;
    CollectiveState state;
    bool is_synchronous;  // Of a kCollectiveWait: it begins.
    bool is_on_device;
    bool is_awaited;   // Its thread was waiting when the records ended.
    bool is_inferred;  // From a range or a kernel alone.
  };

  struct Compile {
    uint32_t depth;
    // Of the first phase.
    NameIndex function;
    NameIndex reason;  // Why it was compiled again.
    NameIndex error;
  };

  // Device work has the direction, activity, thread, context, outermost, source and step of its
  // launch. A free has the context and activity of its allocation.
  EventKind kind = EventKind::kOperator;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  bool has_launch : 1 = false;  // Of device work: the trace holds its launch.
  /// Of its step. GCC 12 rejects a default for it, so make every event with braces.
  Coverage coverage : 2;
  uint32_t id = 0;      // A name, a module, a Phase, or the kind of a step or root call.
  uint32_t thread = 0;  // Of a step, the one that ended it.
  ContextIndex context = kOutside;
  NameIndex outermost = 0;  // The outermost operator or node around this one, if there is any.
  /// "file:line" of the user's call; for a node, of its forward's. For a slice, the graph break
  /// that it is a cost of.
  NameIndex source = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t self_ns = 0;  // Of an operator, node or scope: less those nested in it.
  int64_t flops = 0;    // Of a matrix product, convolution or attention that is inside no other.
  uint64_t step = 0;    // The one that it began in.
  const Signature* signature = nullptr;  // Valid as long as the event's batch.
  uint64_t correlation = 0;              // Joins a runtime call to the work that it launched.
  /// By kind. A runtime call has the `innermost` and `with_flops` that its work will have.
  union {
    Work work = {};
    Memory memory;
    StepInfo step_info;
    Paging paging;
    RootCall root_call;
    Compile compile;
    Sample sample;
    CpuUsage cpu_usage;
    Collective collective;
    Begin begin;
    RecorderTime recorder;
  };

  [[nodiscard]] int64_t duration_ns() const { return end_ns - start_ns; }
  [[nodiscard]] bool is_call() const { return kind <= EventKind::kScope; }
  [[nodiscard]] bool is_span() const { return kind <= EventKind::kRuntime; }
  /// Whether it has a place in the order of one thread's spans.
  [[nodiscard]] bool is_in_thread_order() const { return is_span() || kind == EventKind::kSample; }
  /// A slice, or a span other than a runtime call. Nearly all events are.
  [[nodiscard]] bool is_thread_time() const {
    return kind < EventKind::kRuntime || kind == EventKind::kSlice;
  }
  [[nodiscard]] bool is_work() const { return !is_span() && kind <= EventKind::kMemset; }
  [[nodiscard]] bool is_module_call() const {
    return kind == EventKind::kModule && direction == Direction::kForward && !begin.resumes;
  }
  /// Of a generated kernel's call, work and slices. Null for all else.
  [[nodiscard]] const KernelOrigin* origin() const {
    return signature != nullptr && signature->origin ? &*signature->origin : nullptr;
  }
  /// Calls `visit(context, ns)` for each module that has a part of this call's or work's time.
  void split(int64_t total_ns, auto visit) const {
    const KernelOrigin* made_from = origin();
    made_from != nullptr ? made_from->split(total_ns, visit) : visit(context, total_ns);
  }
  /// Of kInputs: the tensors that the module was given, as in "int64[8, 128]".
  [[nodiscard]] const std::string& inputs() const { return signature->arguments.front().value; }
};
static_assert(sizeof(Event) == 128, "Reading is bound by how fast events are copied.");

}  // namespace opscope
