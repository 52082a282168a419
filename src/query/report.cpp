#include "query/report.h"

#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

#include "query/analyze.h"
#include "views/views.h"

namespace opscope::query {
namespace {

using analysis::Results;

enum class ViewUse : uint8_t { kPublic, kPublicWithModule, kInternal };

struct ViewEntry {
  std::string_view name;
  void (*show)(const Results&, views::Report&);
  void (*request)(Results&);
  ViewUse use = ViewUse::kPublic;
};

template <class... Result>
void needs(Results& results) {
  results.request<Result...>();
}

constexpr auto kViews = std::to_array<ViewEntry>({
    {"summary", views::show_summary, views::request_summary_inputs},
    {"modules", views::show_modules, needs<analysis::FunctionStats, analysis::ModuleStats>},
    {"ops", views::show_ops, needs<analysis::OperatorStats>, ViewUse::kPublicWithModule},
    {"steps", views::show_steps,
     needs<analysis::FunctionStats, analysis::GenerationStats, analysis::StepStats>},
    {"python", views::show_python, needs<analysis::PythonStats>, ViewUse::kPublicWithModule},
    {"calls", views::show_calls, needs<analysis::CallStats>, ViewUse::kPublicWithModule},
    {"roofline", views::show_roofline, needs<analysis::RooflineStats>, ViewUse::kPublicWithModule},
    {"compiles", views::show_compiles, needs<analysis::CompileStats, analysis::GraphBreakStats>},
    {"memory", views::show_memory, needs<analysis::MemoryStats>},
    {"stalls", views::show_stalls, needs<analysis::StallStats>},
    {"gpu", views::show_gpu, needs<analysis::GpuStats>},
    {"kernels", views::show_kernels, needs<analysis::KernelStats>, ViewUse::kPublicWithModule},
    {"ranks", views::show_ranks, needs<analysis::RankStats>},
    {"collectives", views::show_collectives, needs<analysis::CollectiveStats>},
    {"critical-path", views::show_critical_path, needs<analysis::CriticalPath>},
    {"hang", views::show_hang, needs<analysis::HangStats>},
    {"processes", views::show_processes, needs<>},
    {"events", views::show_events, needs<analysis::EventStats>, ViewUse::kInternal},
    {"kernel_log", views::show_kernel_log, needs<analysis::KernelLog>, ViewUse::kInternal},
    {"methods", views::show_methods, needs<analysis::MethodStats>, ViewUse::kInternal},
});

const ViewEntry& find_view(const ReportOptions& options, bool may_be_internal = true) {
  const auto* entry = std::ranges::find(kViews, options.view, &ViewEntry::name);
  if (entry == kViews.end() || (entry->use == ViewUse::kInternal && !may_be_internal)) {
    throw std::invalid_argument(fmt::format("unknown view '{}': choose from {}", options.view,
                                            fmt::join(view_names(), ", ")));
  }
  if (options.module && entry->use != ViewUse::kPublicWithModule) {
    throw std::invalid_argument(
        fmt::format("the {} view cannot be limited to one module: use the ops view", options.view));
  }
  for (const std::optional<double>& peak : {options.peak_tflops, options.peak_bandwidth}) {
    if (peak && (std::isnan(*peak) || *peak < 1e-6 || *peak > 1e9)) {
      throw std::invalid_argument(fmt::format(
          "a peak is a positive number of TFLOP/s or of GB/s, such as 312 or 1555, not {}", *peak));
    }
  }
  return *entry;
}

Results requested_results(const ReportOptions& options) {
  Results results(options);
  if (options.view == "summary") results.options.step_rows = analysis::StepRows::kSlow;
  find_view(options).request(results);
  return results;
}

views::Report show(const Results& results) {
  const ReportOptions& options = results.options;
  if (options.module && !results.overview().has_module) {
    throw std::invalid_argument("no module '" + *options.module +
                                "' ran in this recording: the modules view lists those that did");
  }
  views::Report report = views::start_report(results);
  find_view(options).show(results, report);
  if (!options.sort.empty()) report.table.sort_by(options.sort);
  return report;
}

}  // namespace

std::vector<std::string> view_names() {
  std::vector<std::string> names;
  for (const ViewEntry& entry : kViews) {
    if (entry.use != ViewUse::kInternal) names.emplace_back(entry.name);
  }
  return names;
}

void check_options(const ReportOptions& options) { find_view(options, false); }

views::Report make_report(Traces traces, const ReportOptions& options) {
  Results results = requested_results(options);
  analyze(traces, results);
  return show(results);
}

std::string reduce_trace(const std::filesystem::path& file, const ReportOptions& options,
                         bool is_named) {
  return analyze_to_bytes(file, is_named, requested_results(options));
}

views::Report merge_reductions(std::span<const std::string> reductions,
                               const ReportOptions& options) {
  Results results = requested_results(options);
  merge_from_bytes(reductions, results);
  return show(results);
}

views::Report run_observer(Traces traces, StepFilter steps, Observer& observer) {
  Results results({.steps = steps});
  analyze_in_order(traces, results, observer);
  return views::start_report(results);
}

}  // namespace opscope::query
