// The one event model that every source produces and every view consumes. Events stream past an
// Observer in time order and are never stored, so memory does not grow with the trace.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/format.h"

namespace opscope {

using format::Level;
using format::Phase;
using format::StepSource;
using format::WorkKind;

// Indices into the vectors of one Process.
using NameIndex = uint32_t;
using ModuleIndex = uint32_t;
using ContextIndex = uint32_t;

inline constexpr ModuleIndex kNoModule = 0;
inline constexpr ContextIndex kOutside = 0;

struct Module {
  NameIndex type = 0;
  ModuleIndex parent = kNoModule;
  NameIndex attribute = 0;
  ModuleIndex wraps = kNoModule;
  bool compiled = false;
  uint64_t recorded_id = 0;  // The recorder's number for it, in a native trace.
};

/// A module together with the chain of modules that called it.
struct Context {
  ContextIndex caller = kOutside;
  ModuleIndex module = kNoModule;
  NameIndex method = 0;  // Zero for a call of the module itself.
};

/// kRuntime is a call of a device's runtime or driver, such as a launch or a synchronisation. It is
/// part of the self time of the operator that made it.
enum class SpanKind : uint8_t { kOperator, kNode, kScope, kModule, kPhase, kRuntime };

/// kRecompute is forward code that checkpointing runs again during backward.
enum class Direction : uint8_t { kForward, kBackward, kRecompute };

/// The part of a step that a stretch of time belongs to.
enum class Activity : uint8_t { kData, kForward, kBackward, kOptimizer, kGc, kCompile, kOther };
inline constexpr size_t kActivities = 7;

/// As every view and export calls it.
constexpr std::string_view activity_word(Activity activity) {
  constexpr std::array<std::string_view, kActivities> kWords = {
      "data", "forward", "backward", "optimizer", "gc", "compile", "other"};
  return kWords.at(static_cast<size_t>(activity));
}

/// Of a format::Phase, which may be one that a later version wrote.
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

/// What one call received. Calls that received the same may share one.
struct Signature {
  uint64_t serial = 0;  // Not zero, and no other signature of the process has it.
  std::vector<Argument> arguments;
};

/// Something that began and ended.
struct Span {
  SpanKind kind = SpanKind::kOperator;
  Direction direction = Direction::kForward;
  uint32_t id = 0;  // A name, a module or a Phase.
  ContextIndex context = kOutside;
  uint32_t thread = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t self_ns = 0;      // Of an operator, node or scope: less those nested in it.
  NameIndex outermost = 0;  // The outermost operator or node around this one, if there is any.
  NameIndex source = 0;     // "file:line" of the user's call; for a node, of its forward's.
  Activity activity = Activity::kOther;
  int64_t flops = 0;  // Of a matrix product, convolution or attention that is inside no other.
  const Signature* signature = nullptr;  // Valid only while the span is being observed.
  uint64_t correlation = 0;              // Of a runtime call: that of the work which it launched.

  [[nodiscard]] bool is_call() const { return kind <= SpanKind::kScope; }
  [[nodiscard]] int64_t duration_ns() const { return end_ns - start_ns; }
};

/// A stretch of one thread's time with a single owner. A thread's slices never overlap, and none
/// crosses the end of a step. Time in no module and no phase has no slice.
struct Slice {
  ContextIndex context = kOutside;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  uint32_t thread = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;

  [[nodiscard]] int64_t duration_ns() const { return end_ns - start_ns; }
};

/// Sent after the step's slices.
struct Step {
  uint64_t number = 0;
  Level level = Level::kOff;
  bool complete = false;  // False for what follows the last step, and for one partly dropped.
  uint32_t thread = 0;    // The one that ended it.
  uint64_t samples = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t preempted_ns = 0;  // That thread was ready to run, but the machine ran something else.
};

/// What a thread was doing at one moment.
struct Whereabouts {
  uint32_t thread = 0;
  ContextIndex context = kOutside;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  NameIndex innermost = 0;  // Operator or node, if it was in any.
  NameIndex outermost = 0;
  NameIndex source = 0;
  NameIndex with_flops = 0;  // The operator around it whose FLOPs are counted.
};

/// The runtime call that put work on a device.
struct Launch {
  Whereabouts from;
  NameIndex name = 0;
  uint64_t step = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

/// Something that a device ran. Sent when it starts, and so in the order of the starts. It is
/// reported if the step that launched it is, and may come after that step's end.
struct DeviceWork {
  WorkKind kind = WorkKind::kKernel;
  NameIndex name = 0;
  uint32_t device = 0;
  uint64_t stream = 0;
  uint64_t correlation = 0;
  uint64_t bytes = 0;  // Of a copy or a memset.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  std::optional<Launch> launch = {};  // Nothing if the trace does not hold it.

  [[nodiscard]] int64_t duration_ns() const { return end_ns - start_ns; }
};

inline constexpr int32_t kCpu = -1;

/// A block was allocated or freed. Sent for steps that are not reported too, since their blocks
/// may still be live in those that are.
struct MemoryChange {
  int64_t time_ns = 0;
  int32_t device = kCpu;
  int64_t bytes = 0;       // Negative for a free.
  int64_t live_bytes = 0;  // On the device, after the change.
  // Of the block's allocation, for a free too.
  ContextIndex context = kOutside;
  Activity activity = Activity::kOther;
  bool predates = false;  // It is older than the records.
  bool reported = false;
};

struct CompilePhase {
  std::string name;
  uint32_t depth = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

/// One run of torch.compile or of opscope's tracer. Sent when it ends.
struct Compilation {
  std::string function;
  std::string reason;  // Why it was compiled again.
  std::string error;
  std::vector<std::string> graph_breaks;
  std::vector<CompilePhase> phases;  // In preorder. The first covers it all.
  uint32_t thread = 0;
  uint64_t step = 0;
};

enum class State : uint8_t { kStopped, kRunning, kAbrupt, kWriteError };

/// Where a thread was when its records ended.
struct OpenThread {
  uint64_t os_thread = 0;
  ContextIndex context = kOutside;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  std::vector<NameIndex> calls;  // Outermost first.
};

struct Process {
  std::string file;
  uint32_t pid = 0;
  std::string role = "unknown";
  std::optional<uint64_t> rank;
  Level level = Level::kOps;
  bool has_engine = true;
  bool has_memory = false;
  bool has_devices = false;  // Device work was being recorded.
  bool is_imported = false;  // From another profiler's file.
  StepSource step_source = StepSource::kAutomatic;
  uint64_t every = 1;
  uint64_t keep_bytes = 0;
  double call_cost_ns = 0;
  double node_cost_ns = 0;
  double module_cost_ns = 0;
  std::vector<std::string> notices;

  /// Added to an event's time, this gives nanoseconds since 1970, by the process's own machine.
  int64_t unix_offset_ns = 0;
  std::map<uint32_t, std::string> thread_names;  // By Span::thread. May grow as events stream.

  std::vector<std::string> names = {"(name lost)"};
  std::vector<Module> modules = {{}};
  std::vector<Context> contexts = {{}};  // Grows as events stream; a caller precedes its callees.

  // Known once the events have streamed.
  State state = State::kStopped;
  int error_number = 0;
  uint64_t last_step = 0;
  int64_t wall_ns = 0;     // Of the steps reported.
  int64_t dropped_ns = 0;  // Overwritten at the start to honour `keep`.
  std::vector<OpenThread> open_threads;
  std::map<std::string, uint64_t> lost;
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void begin_process(const Process& /*process*/) {}
  virtual void on_span(const Span& /*span*/) {}
  virtual void on_slice(const Slice& /*slice*/) {}
  virtual void on_step(const Step& /*step*/) {}
  virtual void on_work(const DeviceWork& /*work*/) {}
  virtual void on_memory(const MemoryChange& /*change*/) {}
  virtual void on_compilation(const Compilation& /*compilation*/) {}
  /// A root module was called. The text, such as "int64[8, 128]", lists the tensors it was given.
  virtual void on_inputs(ContextIndex /*root*/, const std::string& /*shapes*/) {}
  virtual void end_process(const Process& /*process*/) {}
};

/// Passes everything on to several observers, in the order they were added.
template <class Base>
class BroadcastAs : public Base {
 public:
  void add(Observer& observer) { observers_.push_back(&observer); }

  void begin_process(const Process& process) override { each(&Observer::begin_process, process); }
  void on_span(const Span& span) override { each(&Observer::on_span, span); }
  void on_slice(const Slice& slice) override { each(&Observer::on_slice, slice); }
  void on_step(const Step& step) override { each(&Observer::on_step, step); }
  void on_work(const DeviceWork& work) override { each(&Observer::on_work, work); }
  void on_memory(const MemoryChange& change) override { each(&Observer::on_memory, change); }
  void on_compilation(const Compilation& one) override { each(&Observer::on_compilation, one); }
  void on_inputs(ContextIndex root, const std::string& shapes) override {
    for (Observer* observer : observers_) observer->on_inputs(root, shapes);
  }
  void end_process(const Process& process) override { each(&Observer::end_process, process); }

 private:
  template <class Event>
  void each(void (Observer::*handler)(const Event&), const Event& event) {
    for (Observer* observer : observers_) (observer->*handler)(event);
  }

  std::vector<Observer*> observers_;
};

using Broadcast = BroadcastAs<Observer>;

/// Half-open.
struct StepFilter {
  uint64_t first = 0;
  uint64_t end = format::kNoStepLimit;

  [[nodiscard]] bool admits(uint64_t step) const { return first <= step && step < end; }
};

}  // namespace opscope
