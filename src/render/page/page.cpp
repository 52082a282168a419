#include "render/page/page.h"

#include "render/cell.h"
#include "render/page/heat_map.h"
#include "render/page/source.h"
#include "render/page/tables.h"
#include "views/views.h"

namespace opscope::render {
namespace {

struct PageView {
  std::string_view name;
  void (*show)(const analysis::Results&, views::Report&);
  size_t most_kb;  // With the timelines and the charts, these add up to less than 10 MB.
};

constexpr auto kPageViews = std::to_array<PageView>({
    {"summary", views::show_summary, 100},
    {"steps", nullptr, 1300},  // The StepChoice holds it.
    {"modules", views::show_modules, 900},
    {"python", views::show_python, 200},
    {"ops", views::show_ops, 700},
    {"calls", views::show_calls, 700},
    {"roofline", views::show_roofline, 100},
    {"kernels", views::show_kernels, 600},
    {"gpu", views::show_gpu, 100},
    {"stalls", views::show_stalls, 100},
    {"memory", views::show_memory, 300},
    {"compiles", views::show_compiles, 300},
    {"ranks", views::show_ranks, 200},
    {"collectives", views::show_collectives, 50},
    {"processes", views::show_processes, 100},
});
constexpr size_t kModuleOperatorBytes = 500'000;
constexpr size_t kFlameGraphBytes = 100'000;
constexpr size_t kDiffBytes = 8'000'000;
constexpr size_t kMostWarnings = 100;

/// Adds the warnings of the views that have rows to `summary`.
views::Fields view_tables(const analysis::Results& results, const StepChoice& steps,
                          views::Report& summary) {
  const views::Report started = summary;
  views::Fields tables;
  for (const auto& [name, show, most_kb] : kPageViews) {
    views::Report report = show != nullptr ? started : steps.drawn;
    report.view = name;
    if (show != nullptr) show(results, report);
    if (name == "summary") {
      report.excerpts.resize(1);  // The kinds. Modules and operators have their own sections.
      summary = report;
    }
    // Why a view is empty is no news here, where its section is left out.
    const bool has_graph_breaks = name == "compiles" && !report.excerpts.empty();
    if (report.table.rows.size() < (name == "ranks" ? 2 : 1) && !has_graph_breaks) continue;
    for (const std::string& warning : report.warnings) {
      if (std::ranges::count(summary.warnings, warning) == 0) summary.warnings.push_back(warning);
    }
    tables.emplace_back(name, page_table(report, most_kb * 1000));
  }
  return tables;
}

/// A curve has three numbers for each bucket: its index, its highest value and its last.
views::Fields memory_chart(const analysis::MemoryCurves& curves) {
  views::List shown;
  for (const analysis::MemoryCurve& curve : curves.highest) {
    views::List numbers;
    for (const analysis::MemoryBucket& it : curve.buckets) {
      numbers.insert(numbers.end(), {it.index, it.highest_bytes, it.last_bytes});
    }
    shown.emplace_back(views::Fields{
        {"device", curve.device == kCpu ? "cpu" : "device " + std::to_string(curve.device)},
        {"process", curve.process},
        {"peak_bytes", curve.peak_bytes},
        {"bucket_ns", curve.bucket_ns},
        {"buckets", std::move(numbers)}});
  }
  return {{"curves", std::move(shown)}, {"count", curves.count}};
}

/// The name alone: the page is for mailing, and a path says more than it needs to.
std::string trace_title(const std::filesystem::path& trace) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(trace, error).lexically_normal();
  return whole.has_filename() ? whole.filename() : whole.parent_path().filename();
}

void write_with_data(const views::Report& report, views::Fields data, io::OutputFile& out) {
  views::List warnings;
  for (const std::string& warning : report.warnings) {
    if (warnings.size() < kMostWarnings) warnings.emplace_back(clipped(warning, 1000));
  }
  if (report.warnings.size() > kMostWarnings) {
    warnings.emplace_back("There are more warnings, which `opscope report` prints.");
  }
  if (!report.lost.empty()) warnings.emplace_back(describe_losses(report));
  data.insert(data.end(), {{"version", std::string(OPSCOPE_VERSION)},
                           {"headline", report.headline},
                           {"warnings", std::move(warnings)}});
  out.write(kPageBeforeData);
  out.write(page_json(std::move(data)));
  out.write(kPageAfterData);
}

}  // namespace

void request_page_inputs(analysis::Results& results) {
  using namespace analysis;
  views::request_summary_inputs(results);
  results.request<CallStats, CollectiveStats, CompileStats, GpuStats, GraphBreakStats, KernelStats,
                  MemoryCurves, MemoryStats, ModuleOperatorStats, ModuleStats, OperatorStats,
                  PythonStats, RankStats, RooflineStats, StallStats, StepStats>();
}

views::Report write_page(std::span<const std::filesystem::path> traces,
                         const analysis::Results& results, const StepChoice& steps,
                         views::Fields timelines, io::OutputFile& out) {
  views::Report summary = views::start_report(results);
  views::Fields tables = view_tables(results, steps, summary);
  views::Report module_operators;
  views::show_module_operators(results, module_operators);
  views::Report flame_graph;
  views::show_flame_graph(results, flame_graph);
  const bool is_imported = results.overview().is_imported;
  write_with_data(summary,
                  {{"title", trace_title(traces.front())},
                   {"more_traces", uint64_t{traces.size() - 1}},
                   {"wall_ns", summary.wall_ns},
                   {"steps", summary.steps},
                   {"recorder_share", views::known_if(!is_imported, summary.recorder_share)},
                   {"is_imported", is_imported},
                   {"views", std::move(tables)},
                   {"module_operators", page_table(module_operators, kModuleOperatorBytes)},
                   {"flame_graph", page_table(flame_graph, kFlameGraphBytes)},
                   {"typical_step", steps.typical},
                   {"wanted_steps", views::List(steps.wanted.begin(), steps.wanted.end())},
                   {"timelines", std::move(timelines)},
                   {"memory", memory_chart(results.get<analysis::MemoryCurves>())},
                   {"heat", rank_heat_map(results)}},
                  out);
  return summary;
}

void write_diff_page(const views::Report& diff, const std::filesystem::path& before,
                     const std::filesystem::path& after, io::OutputFile& out) {
  write_with_data(diff,
                  {{"title", trace_title(before) + " → " + trace_title(after)},
                   {"views", views::Fields{{"diff", page_table(diff, kDiffBytes)}}}},
                  out);
}

}  // namespace opscope::render
