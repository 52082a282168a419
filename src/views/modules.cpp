// Which module took the time, forward and backward?
#include <numeric>

#include "findings/sentences.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

Row module_row(const analysis::ModuleTotals& module, const std::string& root,
               const std::string& path, int64_t total_ns, int64_t device_ns,
               const analysis::Overview& overview, const analysis::ReportOptions& options) {
  const analysis::ModuleTimes& times = module.times;
  const int64_t ns = times.total_ns();
  const int64_t net_ns = times.net_ns(options);
  return {.cells = {root,
                    path,
                    module.type,
                    module.calls,
                    net_time(options, times.forward_ns, times.forward_recorder_ns),
                    net_time(options, times.backward_ns, times.backward_recorder_ns),
                    net_time(options, times.recompute_ns, times.recompute_recorder_ns),
                    NetTime{ns, net_ns},
                    net_time(options, module.self_ns, module.self_recorder_ns),
                    known_if(overview.samples != 0, ratio(ns, overview.samples) / 1000),
                    ratio(net_ns, total_ns),
                    module.shared,
                    module.compiled,
                    times.device_forward_ns,
                    times.device_backward_ns,
                    times.device_ns(),
                    times.fused_ns,
                    times.device_fused_ns,
                    flops_cell(times.flops),
                    flop_rate_cell(times.flops, overview.has_devices ? times.device_ns() : ns),
                    {},
                    recorder_cell(times.recorder_ns()),
                    std::min(1.0, ratio(times.device_ns(), device_ns)),
                    times.comm_ns},
          .weight = net_ns};
}

}  // namespace

Table modules_table(const analysis::Overview& overview, const analysis::ReportOptions& options,
                    const analysis::ModuleStats& stats, std::span<const size_t> modules,
                    const analysis::FunctionTimes& outside, const analysis::SteadyState* steady) {
  const analysis::ModuleTimes total = stats.total();
  const bool recomputes = total.recompute_ns > 0;
  const bool fuses = std::ranges::any_of(stats.modules, [](const analysis::ModuleTotals& it) {
    return it.times.fused_ns != 0 || it.times.device_fused_ns != 0;
  });
  const auto [share, device_share] = share_columns(total.device_ns() != 0);
  Table table{
      .columns = {
          {"root"},
          {"path", "Module"},
          {"type", "Type", Unit::kText, 2},
          {"calls", "Calls", Unit::kCount},
          {"forward_ns", "Forward", Unit::kNs},
          {"backward_ns", overview.has_engine ? "Backward" : "", Unit::kNs},
          {"recompute_ns", recomputes ? "Recompute" : "", Unit::kNs, 3},
          {"total_ns", "", Unit::kNs},
          {"self_ns", "Self", Unit::kNs, 4},
          {"us_per_sample", overview.samples != 0 ? "µs/sample" : "", Unit::kDecimal},
          share,
          {"shared"},
          {"compiled"},
          {"device_forward_ns", overview.has_devices ? "GPU forward" : "", Unit::kNs},
          {"device_backward_ns", overview.has_devices ? "GPU backward" : "", Unit::kNs},
          {"device_ns", "", Unit::kNs},
          {"fused_ns", fuses && !overview.has_devices ? "Fused" : "", Unit::kNs, 1},
          {"device_fused_ns", fuses && overview.has_devices ? "GPU fused" : "", Unit::kNs, 1}}};
  add_flop_columns(table, total.flops != 0);
  table.columns.insert(table.columns.end(),
                       {{"function"},
                        recorder_column(overview, options),
                        device_share,
                        {"comm_ns", total.comm_ns != 0 ? "Comm" : "", Unit::kNs, 2}});
  const int64_t total_ns = total.net_ns(options);
  const int64_t device_ns = steady != nullptr ? total_ns : total.device_ns();
  const std::vector<analysis::ModuleTotals>& all = stats.modules;
  if (all.empty()) return table;
  for (const size_t index : modules) {
    const analysis::ModuleTotals& module = all[index];
    const auto [root, path] = stats.root_and_path(index);
    Row& row = table.rows.emplace_back(
        module_row(module, root, path, total_ns, device_ns, overview, options));
    for (size_t above = module.parent; above != kNoNode; above = all[above].parent) ++row.depth;
    row.label = (row.depth == 0 || overview.is_imported ? module.segment : path) +
                (module.shared ? " (shared)" : "") + (module.compiled ? " (compiled)" : "");
    row.is_leaf = index + 1 == all.size() || all[index + 1].parent != index;
  }
  table.rows.push_back(module_row({.times = stats.outside,
                                   .self_ns = stats.outside.total_ns(),
                                   .self_recorder_ns = stats.outside.recorder_ns()},
                                  "", findings::region_name({}), total_ns, device_ns, overview,
                                  options));
  table.rows.back().stays_last = true;
  if (const std::string functions = findings::describe_functions(outside, 3); !functions.empty()) {
    table.rows.back().cells[table.column_index("function")] =
        outside.largest().front().subject().name;
    table.notes.push_back("Outside any module, Python spends " + functions + ".");
  }
  if (recomputes)
    table.notes.emplace_back("Backward includes Recompute, which checkpointing reran.");
  if (fuses) {
    table.notes.emplace_back(
        "Fused is the part of a row that is an estimate: its share of kernels that span modules.");
  }
  return table;
}

void show_modules(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::ModuleStats>();
  std::vector<size_t> all(stats.modules.size());
  std::iota(all.begin(), all.end(), 0);
  report.table = modules_table(results.overview(), results.options, stats, all,
                               results.get<analysis::FunctionStats>().whole().outside);
  report.facts = {
      {"total_ns", NetTime{stats.total().total_ns(), stats.total().net_ns(results.options)}}};
  for (const size_t module : all) {
    if (!stats.modules[module].compiled || !report.table.rows[module].is_leaf) continue;
    report.table.notes.emplace_back(
        "To see inside a compiled module, import opscope before the module's first call.");
    break;
  }
  if (!all.empty()) return;
  report.warnings.emplace_back(
      results.overview().is_imported
          ? "This trace names no modules: have torch.profiler record with_stack=True."
          : "No torch.nn.Module was called in the recorded steps.");
}

}  // namespace opscope::views
