#include "analysis/overview.h"

#include "analysis/statistics.h"
#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

class OverviewAnalysis : public AnalysisOf<OverviewAnalysis, Overview> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) { ++spans_[static_cast<size_t>(span.kind)]; }

  void on_step(const Event& step) {
    summary_.first_step = std::min(summary_.first_step.value_or(step.step), step.step);
    summary_.recorder_ns += static_cast<double>(step.step_info.recorder_ns);
    if (!step.step_info.complete) return;
    summary_.steps_with_modules += step.coverage != Coverage::kPhasesOnly ? 1 : 0;
    summary_.sampled_steps += step.coverage == Coverage::kSample ? 1 : 0;
    ++summary_.steps;
    summary_.steps_with_operators += step.step_info.level > Level::kModules ? 1 : 0;
    summary_.samples += step.step_info.samples;
  }

  void finish(const ModuleTree& tree) override {
    const uint64_t calls = count(EventKind::kOperator) + count(EventKind::kScope);
    const uint64_t nodes = count(EventKind::kNode);
    const uint64_t modules = count(EventKind::kModule) + count(EventKind::kPhase);
    summary_.calls = calls + nodes;
    if (process().is_attributed && process().calibration_ns == 0 && summary_.recorder_ns == 0) {
      summary_.has_net_times = false;
      summary_.recorder_ns = static_cast<double>(calls) * process().call_cost_ns +
                             static_cast<double>(nodes) * process().node_cost_ns +
                             static_cast<double>(modules) * process().module_cost_ns;
    }
    summary_.has_module = std::ranges::count(tree.contexts_in(options_.module), true) != 0;
    for (const OpenThread& thread : process().open_threads) {
      ThreadStack& stack = summary_.open_threads.emplace_back();
      stack.os_thread = thread.os_thread;
      stack.activity = thread.activity;
      if (const size_t node = tree.node_of(thread.context); node != kNoNode) {
        stack.module = tree.label(node);
        stack.module_type = tree.nodes()[node].type;
      }
      for (const NameIndex call : thread.calls) stack.calls.push_back(name(call));
    }
    if (process().state != ProcessState::kStopped) add_python_stacks();
    summary_.process = process();
    summary_.process.functions = std::vector<PythonFunction>();
    summary_.process.stacks = std::vector<PythonStack>();
    summary_.process.python_threads.clear();
    summary_.process.names = std::vector<std::string>();
    summary_.process.modules = std::vector<Module>();
    summary_.process.contexts = std::vector<Context>();
    summary_.process.regions = std::vector<Region>();
    summary_.process.call_sites = std::vector<CallSite>();
    result_.processes.push_back(std::move(summary_));
  }

 private:
  void add_python_stacks() {
    for (const auto& [index, thread] : process().python_threads) {
      if (thread.last_stack == 0) continue;
      summary_.python_stacks.push_back({python_thread_name(process(), index), thread.last_status,
                                        frame_labels(process(), thread.last_stack)});
    }
  }

  [[nodiscard]] uint64_t count(EventKind kind) const { return spans_[static_cast<size_t>(kind)]; }

  std::array<uint64_t, kEventKindNames.size()> spans_ = {};  // By kind.
  ProcessSummary summary_;
};

void add_window(ProcessSummary& summary, ProcessSummary& later) {
  ++summary.windows;
  summary.calls += later.calls;
  summary.steps += later.steps;
  summary.steps_with_operators += later.steps_with_operators;
  summary.steps_with_modules += later.steps_with_modules;
  summary.has_module |= later.has_module;
  Process& process = summary.process;
  process.wall_ns += later.process.wall_ns;
  process.has_devices |= later.process.has_devices;
  process.has_memory |= later.process.has_memory;
  process.lost += later.process.lost;
  process.kinds_that_ran.merge(later.process.kinds_that_ran);
  append(process.notices, later.process.notices);
}

}  // namespace

std::vector<Settings> Overview::settings_of(std::string_view subject) const {
  std::vector<Settings> found;
  for (const ProcessSummary& summary : processes) {
    if (summary.process.role == kDataWorkerRole) continue;
    std::ranges::copy_if(summary.process.settings, std::back_inserter(found),
                         [subject](const Settings& it) { return it.text("subject") == subject; });
  }
  return found;
}

Settings Overview::main_settings(std::string_view subject, const std::string& key) const {
  const std::vector<Settings> all = settings_of(subject);
  const auto largest = std::ranges::max_element(all.rbegin(), all.rend(), {},
                                                [&](const Settings& it) { return it.number(key); });
  return largest != all.rend() ? *largest : Settings();
}

void Overview::finalize(const ReportOptions& options) {
  join_windows(
      processes, [](const ProcessSummary& it) { return it.process.window(); }, add_window);
  double most_recorder_ns = 0;
  for (const ProcessSummary& summary : processes) {
    const Process& process = summary.process;
    wall_ns = std::max(wall_ns, process.wall_ns);
    steps = std::max(steps, summary.steps);
    level = std::max(level, process.level);
    samples += summary.samples;
    python_rate = std::max(python_rate, process.python_rate);
    has_net_times &= summary.has_net_times;
    has_engine |= process.has_engine;
    has_devices |= process.has_devices;
    has_memory |= process.has_memory;
    has_module |= summary.has_module;
    is_imported &= process.is_imported;
    lost += process.lost;
    kinds_that_ran.insert(process.kinds_that_ran.begin(), process.kinds_that_ran.end());
    if (summary.recorder_ns > most_recorder_ns) {
      most_recorder_ns = summary.recorder_ns;
      recorder_share = std::min(1.0, ratio(summary.recorder_ns, process.wall_ns));
    }
  }
  if (options.samples != 0) samples = options.samples;
}

std::unique_ptr<Analysis> make_analysis(Overview& result, const ReportOptions& options) {
  return std::make_unique<OverviewAnalysis>(result, options);
}

}  // namespace opscope::analysis
