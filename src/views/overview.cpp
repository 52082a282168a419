#include "views/overview.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/module_tree.h"
#include "views/units.h"

namespace opscope::views {
namespace {

std::string_view doing(const OpenThread& thread) {
  switch (thread.activity) {
    case Activity::kData:
      return "fetching data";
    case Activity::kForward:
      return "in forward";
    case Activity::kBackward:
      return "in backward";
    case Activity::kOptimizer:
      return "in the optimizer";
    case Activity::kGc:
      return "collecting garbage";
    case Activity::kCompile:
      return "compiling";
    case Activity::kOther:
      break;
  }
  return "outside any module";
}

std::string whereabouts(const OpenThread& thread, const Process& process, const ModuleTree& tree) {
  std::string place(doing(thread));
  if (thread.context != kOutside) {
    const size_t node = tree.node_of(thread.context);
    place += fmt::format(", in module {} ({})", tree.label(node), tree.nodes()[node].type);
  }
  std::vector<std::string_view> calls;
  for (const NameIndex name : thread.calls) calls.emplace_back(process.names[name]);
  if (!calls.empty()) place += fmt::format(", in {}", fmt::join(calls, " > "));
  return fmt::format("Thread {} of {} {} {}.", thread.os_thread, describe(process),
                     process.state == ProcessState::kRunning ? "is" : "was", place);
}

}  // namespace

std::string describe(const Process& process) {
  const bool is_rank = process.rank && process.role != kDataWorkerRole;
  return fmt::format("process {} ({})", process.pid,
                     is_rank ? fmt::format("rank {}", *process.rank) : process.role);
}

bool takes_steps(const Process& process) {
  return process.step_source != StepSource::kParent && process.role != kDataWorkerRole;
}

void Overview::on_span(const Event& span) {
  if (span.kind == EventKind::kNode) {
    ++counts_.nodes;
  } else if (span.kind != EventKind::kRuntime) {
    ++(span.is_call() ? counts_.calls : counts_.modules);
  }
}

void Overview::on_step(const Event& step) {
  counts_.first_step = std::min(counts_.first_step, step.step);
  if (!step.step_info.complete) return;
  ++counts_.steps;
  counts_.sampled_steps += step.step_info.level > Level::kModules ? 1 : 0;
  counts_.samples += step.step_info.samples;
}

void Overview::warn_of_ending(const Process& process) {
  if (query_.is_own_process && process.state == ProcessState::kRunning) return;
  // Parents kill their idle workers as a matter of course, and nothing is lost by it.
  const bool is_idle_worker =
      process.step_source == StepSource::kParent && process.open_threads.empty();
  if (process.state == ProcessState::kStopped ||
      (is_idle_worker && process.state != ProcessState::kWriteError)) {
    return;
  }
  if (process.state == ProcessState::kWriteError) {
    warn(fmt::format(
        "The recording of {} stopped in step {}, when its file could not be written: {}.",
        describe(process), process.last_step, process.write_error));
    return;
  }
  warn(fmt::format(fmt::runtime(process.state == ProcessState::kRunning
                                    ? "The run of {} is still going, and is in step {}."
                                    : "The run of {} ended abruptly in step {}."),
                   describe(process), process.last_step));
  const ModuleTree tree(process);
  for (const OpenThread& thread : process.open_threads) {
    warn(whereabouts(thread, process, tree));
  }
}

void Overview::warn_of_gaps(const Process& process) {
  if (process.dropped_ns > 0) {
    warn(fmt::format("To keep its file under {}, {} dropped its first {}{}.",
                     format_bytes(static_cast<double>(process.keep_bytes)), describe(process),
                     format_ns(process.dropped_ns),
                     counts_.first_step == UINT64_MAX
                         ? ""
                         : fmt::format("; this report starts in step {}", counts_.first_step)));
  }
  if (const uint64_t dropped = process.lost[Loss::kDroppedWorkers]) {
    warn(fmt::format("To keep its workers' files under {} together, {} dropped the first {}.",
                     format_bytes(static_cast<double>(process.keep_bytes)), describe(process),
                     count_of(dropped, "worker")));
  }
  if (process.every > 1 && process.level > Level::kModules &&
      process.step_source != StepSource::kParent) {
    warn(
        fmt::format("Operators were sampled in one step of every {}: {} of these {}. Their calls "
                    "and times are not scaled up. Modules and backward nodes cover every step.",
                    process.every, counts_.sampled_steps, count_of(counts_.steps, "step")));
  }
  for (const LossDescription& it : kLossTable) {
    if (process.lost[it.loss] != 0 && !it.sentence.empty())
      warn(fmt::format(fmt::runtime(it.sentence), process.file));
  }
}

void Overview::end_process(const Process& process) {
  const double cost_ns = static_cast<double>(counts_.calls) * process.call_cost_ns +
                         static_cast<double>(counts_.nodes) * process.node_cost_ns +
                         static_cast<double>(counts_.modules) * process.module_cost_ns;
  add({{counts_.samples, process.level, process.has_engine, process.has_devices, process.has_memory,
        process.is_imported},
       process.wall_ns,
       counts_.steps,
       cost_ns,
       process.notices,
       process.lost.by_key()});
  warn_of_ending(process);
  warn_of_gaps(process);
  counts_ = {};
}

Totals Overview::finish(const std::vector<std::string>& unreadable_files, Report& report) const {
  report.view = query_.view;
  Totals totals{.is_imported = true};
  double highest_cost_ns = 0;
  std::set<std::string_view> said;
  for (const ProcessOverview& part : parts_) {
    totals.samples += part.totals.samples;
    totals.level = std::max(totals.level, part.totals.level);
    totals.has_engine |= part.totals.has_engine;
    totals.has_devices |= part.totals.has_devices;
    totals.has_memory |= part.totals.has_memory;
    totals.is_imported &= part.totals.is_imported;
    report.wall_ns = std::max(report.wall_ns, part.wall_ns);
    report.steps = std::max(report.steps, part.steps);
    if (part.cost_ns > highest_cost_ns) {
      highest_cost_ns = part.cost_ns;
      report.recorder_share = std::min(1.0, ratio(part.cost_ns, part.wall_ns));
    }
    for (const auto& [counter, count] : part.lost) report.lost[counter] += count;
    for (const std::string& warning : part.warnings) {
      if (said.insert(warning).second) report.warnings.push_back(warning);
    }
  }
  for (const std::string& failure : unreadable_files) {
    report.warnings.push_back(failure + ". It is left out.");
    ++report.lost["unreadable_files"];
  }
  if (report.wall_ns == 0) {
    report.warnings.emplace_back("No recorded step lies in the range of steps asked for.");
  }
  report.headline = fmt::format(
      "{} recorded, {}, {}. {}", format_ns(report.wall_ns), count_of(report.steps, "step"),
      count_of(parts_.size(), "process"),
      totals.is_imported ? "The times include the cost of the profiler that wrote them."
                         : fmt::format("The recorder itself took an estimated {} of that time.",
                                       format_share(report.recorder_share)));
  if (query_.samples != 0) totals.samples = query_.samples;
  return totals;
}

}  // namespace opscope::views
