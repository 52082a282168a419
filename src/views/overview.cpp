// The headline and the warnings that every report has.
#include <fmt/format.h>

#include <set>

#include "model/units.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using Warnings = std::vector<std::string>;

std::string describe_stack(const analysis::ThreadStack& thread, const Process& process) {
  constexpr std::array<const char*, kActivities> kDoing = {
      "fetching data",      "in forward", "in backward",       "in the optimizer",
      "collecting garbage", "compiling",  "outside any module"};
  std::string place = kDoing.at(static_cast<size_t>(thread.activity));
  if (thread.module)
    place += fmt::format(", in module {} ({})", *thread.module, thread.module_type);
  if (!thread.calls.empty()) place += fmt::format(", in {}", fmt::join(thread.calls, " > "));
  return fmt::format("Thread {} of {} {} {}.", thread.os_thread, process.title(),
                     process.state == ProcessState::kRunning ? "is" : "was", place);
}

/// Threads that are in the same place get one sentence.
void warn_of_python_stacks(const analysis::ProcessSummary& summary, Warnings& warnings) {
  constexpr size_t kMostNames = 3;
  std::vector<std::pair<std::string, std::vector<std::string>>> places;
  for (const auto& [thread, status, frames] : summary.python_stacks) {
    const std::string place = fmt::format(
        "{} in {}", kThreadStatusNames.at(static_cast<size_t>(status)), fmt::join(frames, " > "));
    auto found = std::ranges::find(
        places, place, [](auto& it) -> auto& { return it.first; });
    if (found == places.end()) found = places.insert(found, {place, {}});
    found->second.push_back(thread);
  }
  for (auto& [place, threads] : places) {
    if (threads.size() > kMostNames) {
      threads[kMostNames - 1] = count_of(threads.size() - kMostNames + 1, "other thread");
      threads.resize(kMostNames);
    }
    warnings.push_back(fmt::format("Last Python stack of {} in {}: {}.", fmt::join(threads, ", "),
                                   summary.process.title(), place));
  }
}

void warn_of_ending(const analysis::ProcessSummary& summary, Warnings& warnings) {
  const Process& process = summary.process;
  if (process.state == ProcessState::kWriteError) {
    warnings.push_back(fmt::format(
        "The recording of {} stopped in step {}, when its file could not be written: {}.",
        process.title(), process.last_step, process.write_error));
    return;
  }
  // Parents kill their idle workers as a matter of course, and nothing is lost by it.
  const bool is_idle_worker =
      process.step_source == StepSource::kParent && summary.open_threads.empty();
  if (process.state == ProcessState::kStopped || is_idle_worker) return;
  warnings.push_back(
      fmt::format(fmt::runtime(process.state == ProcessState::kRunning
                                   ? "The run of {} is still going, and is in step {}."
                                   : "The run of {} ended abruptly in step {}."),
                  process.title(), process.last_step));
  for (const analysis::ThreadStack& thread : summary.open_threads) {
    warnings.push_back(describe_stack(thread, process));
  }
  warn_of_python_stacks(summary, warnings);
}

void warn_of_budget(const analysis::ProcessSummary& summary, Warnings& warnings) {
  const Process& process = summary.process;
  if (process.dropped_detail_ns > process.dropped_ns) {
    warnings.push_back(fmt::format(
        "To keep its file under {}, {} dropped the modules, operators and samples of its first {}.",
        format_bytes(static_cast<double>(process.keep_bytes)), process.title(),
        format_ns(process.dropped_detail_ns)));
  }
  if (summary.steps_with_modules == summary.steps || !process.takes_steps()) return;
  warnings.push_back(fmt::format(
      "With a budget of {:g}%, modules and operators rest on {} of these {}. {}",
      process.budget * 100, format_count(static_cast<int64_t>(summary.steps_with_modules)),
      count_of(summary.steps, "step"),
      summary.sampled_steps != 0
          ? "Reports scale their calls and times up to all of them."
          : "Nothing is known of the others but their phases: ask for more steps."));
}

void warn_of_gaps(const analysis::ProcessSummary& summary, Warnings& warnings) {
  const Process& process = summary.process;
  const std::string keep = format_bytes(static_cast<double>(process.keep_bytes));
  if (process.dropped_ns > 0) {
    warnings.push_back(fmt::format(
        "To keep its file under {}, {} dropped its first {}{}.", keep, process.title(),
        format_ns(process.dropped_ns),
        summary.first_step ? fmt::format("; this report starts in step {}", *summary.first_step)
                           : ""));
  }
  if (const uint64_t workers = process.lost[Loss::kDroppedWorkers]) {
    warnings.push_back(
        fmt::format("To keep its workers' files under {} together, {} dropped the first {}.", keep,
                    process.title(), count_of(workers, "worker")));
  }
  if (process.every > 1 && process.level > Level::kModules &&
      process.step_source != StepSource::kParent) {
    warnings.push_back(
        fmt::format("Operators were sampled in one step of every {}: {} of these {}. Their calls "
                    "and times are not scaled up. Modules and backward nodes cover every step.",
                    process.every, summary.steps_with_operators, count_of(summary.steps, "step")));
  }
  if (process.has_changed_level && summary.steps_with_operators != summary.steps) {
    warnings.push_back(
        fmt::format("The level was changed while the job ran, so {} of these {} have operators. "
                    "Their calls and "
                    "times are not scaled up.",
                    summary.steps_with_operators, count_of(summary.steps, "step")));
  }
  for (const LossDescription& it : kLossTable) {
    if (process.lost[it.loss] == 0 || it.sentence.empty()) continue;
    warnings.push_back(fmt::format(fmt::runtime(it.sentence), process.file));
  }
}

Warnings warnings_of(const Results& results) {
  Warnings warnings;
  for (const analysis::ProcessSummary& summary : results.overview().processes) {
    warnings.insert(warnings.end(), summary.process.notices.begin(), summary.process.notices.end());
    if (!results.options.is_own_process || summary.process.state != ProcessState::kRunning) {
      warn_of_ending(summary, warnings);
    }
    warn_of_gaps(summary, warnings);
    warn_of_budget(summary, warnings);
  }
  Warnings distinct;
  for (std::set<std::string_view> said; const std::string& warning : warnings) {
    if (said.insert(warning).second) distinct.push_back(warning);
  }
  return distinct;
}

}  // namespace

Report start_report(const Results& results) {
  const analysis::Overview& overview = results.overview();
  Report report;
  report.view = results.options.view;
  report.wall_ns = overview.wall_ns;
  report.steps = overview.steps;
  report.recorder_share = overview.recorder_share;
  report.warnings = warnings_of(results);
  Losses lost = overview.lost;
  for (const std::string& failure : results.unreadable_files) {
    report.warnings.push_back(failure + ". It is left out.");
    ++lost[Loss::kUnreadableFiles];
  }
  report.lost = lost.by_key();
  if (report.wall_ns == 0) {
    report.warnings.emplace_back("No recorded step lies in the range of steps asked for.");
  }
  constexpr std::array<std::string_view, 5> kNetViews = {"summary", "modules", "ops", "calls",
                                                         "steps"};
  const bool is_net = overview.has_net_times && !results.options.raw &&
                      std::ranges::count(kNetViews, report.view) != 0;
  uint64_t windows = 0;
  for (const auto& summary : overview.processes) windows = std::max(windows, summary.windows);
  report.headline = fmt::format(
      "{}{} recorded, {}, {}{}. {}", format_ns(report.wall_ns),
      results.options.kind ? " of " + *results.options.kind : "", count_of(report.steps, "step"),
      count_of(overview.processes.size(), "process"),
      windows > 1 ? " in " + count_of(windows, "window") : "",
      overview.is_imported ? "The times include the cost of the profiler that wrote them."
                           : fmt::format("The recorder itself took an estimated {} of that time{}.",
                                         format_share(report.recorder_share),
                                         is_net ? ", which is taken out below" : ""));
  // The default ratios can be off by half of the recorder's cost.
  constexpr double kShareThatNeedsCalibration = 0.03;
  if (report.recorder_share >= kShareThatNeedsCalibration &&
      overview.main_settings("torch").is_on("uncalibrated")) {
    report.headline += " The estimate is rough: run `opscope doctor` before you record again.";
  }
  return report;
}

}  // namespace opscope::views
