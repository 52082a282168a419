// Which processes were recorded, how much of each, at what cost, and how did each end?
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

/// Where a thread was when its records ended.
struct ThreadStack {
  uint64_t os_thread = 0;
  Activity activity = Activity::kOther;
  std::optional<std::string> module;
  std::string module_type;
  std::vector<std::string> calls;  // Outermost first.

  void serialize(auto& archive) { archive(os_thread, activity, module, module_type, calls); }
};

/// The last sample of a thread in a process that has not stopped.
struct LastPythonStack {
  std::string thread;
  ThreadStatus status = ThreadStatus::kBlocked;
  std::vector<std::string> frames;  // The user's and the innermost, outermost first.

  void serialize(auto& archive) { archive(thread, status, frames); }
};

struct ProcessSummary {
  Process process;  // Only the members that `serialize` lists.
  uint64_t windows = 1;
  uint64_t calls = 0;
  uint64_t steps = 0;
  uint64_t steps_with_operators = 0;
  uint64_t steps_with_modules = 0;
  uint64_t sampled_steps = 0;  // Those of them that stand for the others.
  uint64_t samples = 0;
  std::optional<uint64_t> first_step;
  double recorder_ns = 0;
  bool has_net_times = true;
  bool has_module = false;  // The one that the options name, if they name any.
  std::vector<ThreadStack> open_threads;
  std::vector<LastPythonStack> python_stacks;

  void serialize(auto& archive) {
    archive(process.file, process.pid, process.role, process.rank, process.level,
            process.has_engine, process.has_memory, process.has_devices, process.is_imported,
            process.step_source, process.every, process.keep_bytes, process.notices, process.state,
            process.write_error, process.last_step, process.wall_ns, process.dropped_ns,
            process.lost, process.marked_steps, process.has_concurrent_steps,
            process.kinds_that_ran, calls, steps, steps_with_operators, samples, first_step,
            recorder_ns, has_module, open_threads, process.python_rate, python_stacks,
            process.budget, process.dropped_detail_ns, steps_with_modules, sampled_steps,
            has_net_times, process.settings, process.torch_threads, process.has_changed_level,
            process.call_cost_ns);
  }
};

struct Overview {
  std::vector<ProcessSummary> processes;

  // What holds for the recording as a whole, once it is finalized.
  int64_t wall_ns = 0;  // These three are the highest of any process.
  uint64_t steps = 0;
  Level level = Level::kOff;
  uint64_t samples = 0;
  double recorder_share = 0;  // Of the process that it cost most.
  uint64_t python_rate = 0;
  bool has_net_times = true;  // The first exports say what the recorder cost, but not where.
  bool has_engine = false;
  bool has_devices = false;
  bool has_memory = false;
  bool has_module = false;
  bool is_imported = true;  // So flags of `opscope run` are no remedy.
  Losses lost;
  std::set<std::string> kinds_that_ran;  // Only if one kind was asked for.

  /// Of every process, in the order they were recorded.
  [[nodiscard]] std::vector<Settings> settings_of(std::string_view subject) const;
  /// The one with the highest number under `key`, or else the last. Empty if there is none.
  [[nodiscard]] Settings main_settings(std::string_view subject, const std::string& key = {}) const;

  void merge(Overview&& later) { append(processes, later.processes); }
  void serialize(auto& archive) { archive(processes); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(Overview& result, const ReportOptions& options);

}  // namespace opscope::analysis
