// A traced process: what its events' indices stand for, and what is known of it as a whole.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "model/compiled_code.h"
#include "model/event.h"
#include "model/losses.h"
#include "model/settings.h"

namespace opscope {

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

/// Who counted the steps: the parent process, opscope, or the program's calls of step(), which for
/// an imported trace are those of its profiler.
enum class StepSource : uint8_t { kParent, kAutomatic, kManual };

enum class ProcessState : uint8_t { kStopped, kRunning, kAbrupt, kWriteError };
inline constexpr std::array<std::string_view, 4> kProcessStateNames = {"stopped", "running",
                                                                       "abrupt", "write error"};

/// Where a thread was when its records ended.
struct OpenThread {
  uint64_t os_thread = 0;
  ContextIndex context = kOutside;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  std::vector<NameIndex> calls;  // Outermost first.
};

struct PythonFunction {
  std::string name;  // Qualified.
  std::string file = {};
  uint32_t first_line = 0;
  bool is_library = false;
};

/// A frame, with all those that called it.
struct PythonStack {
  StackIndex caller = 0;
  uint32_t function = 0;
  uint32_t line = 0;
};

struct PythonThread {
  uint64_t os_thread = 0;
  std::string name;
  StackIndex last_stack = 0;  // Zero if it had ended.
  ThreadStatus last_status = ThreadStatus::kBlocked;
};

/// What recording one event added to the program. An operator is nested if it is in another, or in
/// a node.
struct EventCosts {
  std::array<int64_t, 2> operator_ns = {};  // Outermost, then nested.
  std::array<int64_t, 2> call_ns = {};      // The same with arguments.
  // On top, for the first in a step of each operator, without arguments and then with them.
  std::array<int64_t, 2> first_call_ns = {};
  // Other nodes, then an AccumulateGrad.
  std::array<int64_t, 2> node_ns = {};        // Where the span covers the node alone.
  std::array<int64_t, 2> node_range_ns = {};  // Where it covers the node's hooks too.
  int64_t scope_ns = 0;
  int64_t module_ns = 0;  // Or a region.
  int64_t phase_ns = 0;
  int64_t call_site_ns = 0;
  int64_t root_call_ns = 0;
  int64_t step_ns = 0;
  int64_t allocation_ns = 0;
};

inline constexpr std::string_view kMainThread = "MainThread";
inline constexpr std::string_view kDataWorkerRole = "dataloader worker";

/// What tells a process from others, and a window of torch.profiler's schedule from the process's
/// other windows, each of which is a trace of its own.
struct ProcessWindow {
  uint32_t pid = 0;
  std::optional<uint64_t> rank;
  /// The first and the last step that the profiler marked. A recording has none.
  std::optional<std::pair<uint64_t, uint64_t>> steps;

  [[nodiscard]] bool precedes(const ProcessWindow& other) const {
    return pid == other.pid && rank == other.rank && steps && other.steps &&
           steps->second < other.steps->first;
  }
  void serialize(auto& archive) { archive(pid, rank, steps); }
};

struct Process {
  std::string file;
  uint32_t pid = 0;
  std::string role = "unknown";
  std::optional<uint64_t> rank;
  Level level = Level::kOps;
  bool has_changed_level = false;  // By `opscope set`. Then `level` is the highest.
  bool has_engine = true;
  bool has_memory = false;
  bool has_devices = false;     // Device work was being recorded.
  bool is_imported = false;     // From another profiler's file.
  bool is_attributed = false;   // From opscope's export, whose events the attributor only filters.
  bool nodes_own_gaps = false;  // At every level, a node's module has the time up to the next node.
  StepSource step_source = StepSource::kAutomatic;
  bool has_concurrent_steps = false;  // Its steps are requests, which several threads serve.
  std::optional<std::pair<uint64_t, uint64_t>> marked_steps;  // As in ProcessWindow.
  std::vector<std::string> kinds = {kKindNames.begin(), kKindNames.end()};
  uint64_t every = 1;
  uint64_t keep_bytes = 0;
  uint64_t python_rate = 0;  // Zero if Python was not sampled.
  std::string host;
  double budget = 0;          // The share of time that recording might add. Zero for no limit.
  double calibration_ns = 0;  // Of a fixed loop, which tells the machine's speed. Zero if unknown.
  double page_fault_ns = 0;   // Zero if its steps do not count their page faults.
  uint64_t torch_threads = 0;
  EventCosts costs;
  // What `costs.call_ns` is scaled by, by the name of the outermost call. It may end early.
  std::vector<float> call_factors;
  // Estimates from before the job, for the kinds of event that were not timed in it.
  double call_cost_ns = 0;
  double node_cost_ns = 0;
  double module_cost_ns = 0;
  std::vector<std::string> notices;
  std::vector<Settings> settings;
  /// Added to an event's time, this gives nanoseconds since 1970, by the process's own machine.
  int64_t unix_offset_ns = 0;

  // The first of each stands for none.
  std::vector<Region> regions = {{}};
  std::vector<CallSite> call_sites = {{}};
  std::vector<PythonFunction> functions = {{}};
  std::vector<PythonStack> stacks = {{}};  // A caller precedes its callees.

  // These grow as events stream, but always hold what the events so far refer to.
  std::vector<std::string> names = {"(name lost)"};
  std::vector<Module> modules = {{}};
  std::vector<Context> contexts = {{}};  // A caller precedes its callees.

  uint64_t last_step = 0;  // Zero if it is not known yet.

  // Known once the events have streamed.
  std::map<uint32_t, std::string> thread_names;     // By Event::thread.
  std::map<uint32_t, PythonThread> python_threads;  // Likewise.
  ProcessState state = ProcessState::kStopped;
  bool has_oom_kills = false;  // It ended abruptly, in a job that the kernel has killed a part of.
  int error_number = 0;
  std::string write_error;        // What that number means.
  int64_t wall_ns = 0;            // Of the steps reported.
  int64_t dropped_ns = 0;         // Overwritten at the start to honour `keep`.
  int64_t dropped_detail_ns = 0;  // Likewise, with a budget, of all but steps and phases.
  std::vector<OpenThread> open_threads;
  Losses lost;
  std::set<std::string> kinds_that_ran;  // Only if one kind was asked for.

  /// Whether its collectives were recorded as such, and need not be inferred from ranges.
  [[nodiscard]] bool has_groups() const {
    return std::ranges::any_of(settings,
                               [](const Settings& it) { return it.text("subject") == "group"; });
  }

  [[nodiscard]] ProcessWindow window() const { return {pid, rank, marked_steps}; }

  /// "process 12 (rank 1)".
  [[nodiscard]] std::string title() const {
    const bool is_rank = rank && role != kDataWorkerRole;
    return "process " + std::to_string(pid) + " (" +
           (is_rank ? "rank " + std::to_string(*rank) : role) + ")";
  }

  /// Whether its steps are its own, as those of a launcher or a data loader's worker are not.
  [[nodiscard]] bool takes_steps() const {
    return step_source != StepSource::kParent && role != kDataWorkerRole;
  }
};

}  // namespace opscope
