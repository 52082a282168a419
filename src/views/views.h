// A view lays typed results out as a table. Each is in a file of its name, and query/report.cpp
// lists them with the results that they read.
#pragma once

#include "analysis/diff.h"
#include "analysis/results.h"
#include "views/table.h"

namespace opscope::views {

using analysis::ratio;
using analysis::Results;

/// What every report says, whatever its view: how much was recorded, what it cost, how each process
/// ended, and what was sampled, dropped or lost.
Report start_report(const Results& results);

// Each sets the table of a report that has been started, and adds to its warnings.
void show_calls(const Results& results, Report& report);
void show_collectives(const Results& results, Report& report);
void show_compiles(const Results& results, Report& report);
void show_critical_path(const Results& results, Report& report);
void show_events(const Results& results, Report& report);
void show_flame_graph(const Results& results, Report& report);
void show_gpu(const Results& results, Report& report);
void show_hang(const Results& results, Report& report);
void show_kernel_log(const Results& results, Report& report);
void show_kernels(const Results& results, Report& report);
void show_memory(const Results& results, Report& report);
void show_methods(const Results& results, Report& report);
void show_module_operators(const Results& results, Report& report);
void show_modules(const Results& results, Report& report);
void show_ops(const Results& results, Report& report);
void show_processes(const Results& results, Report& report);
void show_python(const Results& results, Report& report);
void show_ranks(const Results& results, Report& report);
void show_roofline(const Results& results, Report& report);
void show_stalls(const Results& results, Report& report);
void show_steps(const Results& results, Report& report);
void show_summary(const Results& results, Report& report);

Report diff_report(const Results& before, const Results& after,
                   std::span<const analysis::ProfileDiff> diffs);

// Parts of those, for the summary and the page.

void request_summary_inputs(Results& results);
/// With those modules alone, which are positions in the ModuleStats, and the time outside them all.
Table modules_table(const analysis::Overview& overview, const analysis::ReportOptions& options,
                    const analysis::ModuleStats& stats, std::span<const size_t> modules,
                    const analysis::FunctionTimes& outside,
                    const analysis::SteadyState* steady = nullptr);
/// The largest of a program's Python functions, none of which holds another.
Table functions_table(const analysis::FunctionTimes& times, size_t most);
/// Shares are of the stats' own sums, unless they are the steady state's.
Table operators_table(const Results& results, const analysis::OperatorStats& stats,
                      std::span<const std::pair<std::string, analysis::CallTimes>> operators,
                      const analysis::SteadyState* steady = nullptr);
/// Adds the model's FLOP utilisation, where its FLOPs and the device's peak are known.
void add_flop_utilization(const Results& results, Report& report);
/// Adds the table of the kinds of work, and what holds of the steps' rule and of generation.
void add_kinds(const Results& results, Report& report);
/// The steps view without its rows. False if there is no step to show.
bool start_steps(const Results& results, Report& report);
Row step_row(const analysis::Overview& overview, const analysis::ProcessSteps& process,
             size_t index);

}  // namespace opscope::views
