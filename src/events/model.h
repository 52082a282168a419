// The one event model that every source produces and every view consumes. Events stream past an
// Observer in time order and are never stored, so memory does not grow with the trace.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/format.h"

namespace opscope::events {

using trace::Level;
using trace::Phase;
using trace::StepSource;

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
};

/// A module together with the chain of modules that called it.
struct Context {
  ContextIndex caller = kOutside;
  ModuleIndex module = kNoModule;
  NameIndex method = 0;  // Zero for a call of the module itself.
};

enum class SpanKind : uint8_t { kOperator, kNode, kScope, kModule, kPhase };

/// kRecompute is forward code that checkpointing runs again during backward.
enum class Direction : uint8_t { kForward, kBackward, kRecompute };

/// The part of a step that a stretch of time belongs to.
enum class Activity : uint8_t { kData, kForward, kBackward, kOptimizer, kGc, kCompile, kOther };
inline constexpr size_t kActivities = 7;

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
};

enum class State : uint8_t { kStopped, kRunning, kAbrupt, kWriteError };

/// Where a thread was when its records ended.
struct OpenThread {
  uint64_t os_thread = 0;
  ContextIndex context = kOutside;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  std::vector<NameIndex> calls;  // Outermost first.
  int64_t last_event_ns = 0;
};

struct Process {
  std::string file;
  uint32_t pid = 0;
  std::string role = "unknown";
  std::optional<uint64_t> rank;
  Level level = Level::kOps;
  bool has_engine = true;
  StepSource step_source = StepSource::kAutomatic;
  uint64_t every = 1;
  uint64_t keep_bytes = 0;
  double call_cost_ns = 0;
  double node_cost_ns = 0;
  double module_cost_ns = 0;
  std::vector<std::string> notices;

  std::vector<std::string> names = {"(name lost)"};
  std::vector<Module> modules = {{}};
  std::vector<Context> contexts = {{}};  // Grows as events stream; a caller precedes its callees.

  // Known once the events have streamed.
  State state = State::kStopped;
  int error_number = 0;
  uint64_t last_step = 0;
  int64_t end_ns = 0;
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
  virtual void end_process(const Process& /*process*/) {}
};

/// Passes everything on to several observers, in the order they were added.
class Broadcast : public Observer {
 public:
  void add(Observer& observer) { observers_.push_back(&observer); }

  void begin_process(const Process& process) override { each(&Observer::begin_process, process); }
  void on_span(const Span& span) override { each(&Observer::on_span, span); }
  void on_slice(const Slice& slice) override { each(&Observer::on_slice, slice); }
  void on_step(const Step& step) override { each(&Observer::on_step, step); }
  void end_process(const Process& process) override { each(&Observer::end_process, process); }

 private:
  template <class Event>
  void each(void (Observer::*handler)(const Event&), const Event& event) {
    for (Observer* observer : observers_) (observer->*handler)(event);
  }

  std::vector<Observer*> observers_;
};

/// Half-open.
struct StepFilter {
  uint64_t first = 0;
  uint64_t end = trace::kNoStepLimit;

  [[nodiscard]] bool admits(uint64_t step) const { return first <= step && step < end; }
};

}  // namespace opscope::events
