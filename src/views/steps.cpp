// Where does a step go, why was this one slow, and is the loop input-bound?
#include <fmt/format.h>

#include "findings/sentences.h"
#include "model/units.h"
#include "views/columns.h"
#include "views/concatenation.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::ProcessSteps;

std::vector<Column> step_columns(const Results& results) {
  const auto& stats = results.get<analysis::StepStats>();
  const analysis::Overview& overview = results.overview();
  const bool has_several =
      std::ranges::count_if(stats.processes, [](auto& it) { return it.count != 0; }) > 1;
  const bool has_ranks =
      std::ranges::any_of(stats.processes, [](auto& it) { return it.window.rank.has_value(); });
  const auto has_steps = [](auto& it) {
    return !it.second.walls_ns.empty() || it.second.steady.ns == 0;
  };
  std::vector<Column> columns = {{"step", "Step"},
                                 {"rank", has_several && has_ranks ? "Rank" : "", Unit::kCount},
                                 {"pid", has_several && !has_ranks ? "Pid" : ""},
                                 {"wall_ns", "Wall", Unit::kNs}};
  for (size_t i = 0; i < kActivities; ++i) {
    columns.push_back(
        activity_column(i, stats.has_time_in(static_cast<Activity>(i)), i < 3 ? 1 : 2));
  }
  columns.insert(columns.end(),
                 {{"device_ns", overview.has_devices ? "GPU" : "", Unit::kNs, 1},
                  {"peak_bytes", overview.has_memory ? "Peak" : "", Unit::kBytes, 3},
                  {"preempted_ns", "", Unit::kNs},
                  {"excess_ns", "", Unit::kNs},
                  {"warmup"},
                  {"slow"},
                  {"cause", "Slow because of"},
                  {"inputs"},
                  {"kind", std::ranges::count_if(stats.kinds, has_steps) > 1 ? "Kind" : ""},
                  {"other_function"},
                  recorder_column(overview, results.options),
                  {"level"},
                  {"comm_ns", stats.has_collectives ? "Comm" : "", Unit::kNs, 2}});
  return columns;
}

void explain_steps(const analysis::StepStats& stats, const analysis::FunctionCauses& causes,
                   Report& report) {
  const auto& [kind, main] = stats.main_kind();
  const auto quantile_ns = [&of = main](double share) {
    return NetTime{analysis::quantile(of.measured_walls_ns, share),
                   analysis::quantile(of.walls_ns, share)};
  };
  report.facts = {{"median_ns", quantile_ns(analysis::kMedianShare)},
                  {"p95_ns", quantile_ns(0.95)},
                  {"p99_ns", quantile_ns(0.99)},
                  {"max_ns", quantile_ns(1)},
                  {"main_kind", kind},
                  {"steady_ns", NetTime{stats.measured_steady_ns, stats.steady.total_ns()}},
                  {"warmup_ns", NetTime{stats.measured_warmup_ns, stats.warmup.total_ns()}},
                  {"workers", stats.workers},
                  {"worker_busy_share", known_if(stats.workers != 0, stats.worker_busy_share())}};
  std::vector<std::string> shares;
  for (size_t i = 0; i < kActivities; ++i) {
    const std::string_view word = activity_word(static_cast<Activity>(i));
    const double share = stats.share(static_cast<Activity>(i));
    report.facts.emplace_back(fmt::format("{}_share", word), share);
    if (share > 0) shares.push_back(fmt::format("{} {}", word, format_share(share)));
  }
  std::vector<std::string>& notes = report.table.notes;
  notes.push_back(fmt::format(
      "Median {}, 95th percentile {}, slowest {}, of {}{}{}.", format_ns(main.median_ns()),
      format_ns(quantile_ns(0.95).shown_ns), format_ns(quantile_ns(1).shown_ns),
      count_of(main.walls_ns.size(), "step"),
      stats.kinds.size() > 1 && !kind.empty() ? " of " + kind : "",
      stats.warmup_steps == 0 ? ""
                              : " after " + format_ns(stats.warmup.total_ns()) + " of warm-up"));
  notes.push_back(fmt::format(
      "{}: {}.",
      main.walls_ns.size() == stats.steady_steps ? "Their time" : "The time of all kinds",
      fmt::join(shares, ", ")));
  if (const std::string functions = findings::describe_functions(causes.other, 3);
      !functions.empty()) {
    notes.push_back("Of other: " + functions + ".");
  }
  if (stats.steady[Activity::kData] != 0) {
    notes.push_back(fmt::format("The loop waited for the DataLoader {} of the time{}.{}",
                                format_share(stats.share(Activity::kData)),
                                findings::describe_workers(stats),
                                findings::describe_loading(causes)));
  }
  if (stats.preempted_steps != 0) {
    notes.push_back(fmt::format("{} took longer only because the machine ran something else.",
                                count_of(stats.preempted_steps, "step")));
  }
}

}  // namespace

Row step_row(const analysis::Overview& overview, const ProcessSteps& process, size_t index) {
  const analysis::StepTimes step = process.step(index);
  Row row{.cells = {step.number, process.window.rank, uint64_t{process.window.pid},
                    NetTime{step.measured_ns(), step.wall_ns}},
          .weight = step.wall_ns};
  for (size_t i = 0; i < kActivities; ++i) {
    row.cells.emplace_back(NetTime{step.activities[i] + step.taken_out[i], step.activities[i]});
  }
  row.cells.insert(
      row.cells.end(),
      {step.device_ns, known_if(overview.has_memory, step.peak_bytes), step.preempted_ns,
       step.excess_ns, step.warmup, step.slow, step.cause, step.inputs, step.kind,
       known_if(!step.other_function.empty(), step.other_function), recorder_cell(step.recorder_ns),
       std::string(level_word(step.level)), step.comm_ns});
  row.label = std::to_string(step.number) + (step.warmup ? " (warm-up)" : "");
  if (step.cause_type == analysis::CauseType::kShape) row.details = {"inputs: " + step.inputs};
  if (!step.function.empty()) row.details = {format_ns(step.function_ns) + " in " + step.function};
  return row;
}

bool start_steps(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::StepStats>();
  report.table.columns = step_columns(results);
  if (stats.steady_steps == 0) {
    report.warnings.emplace_back(
        results.overview().is_imported
            ? "This trace holds no whole step: call the profiler's step() in the loop."
            : "No whole step was recorded. A step ends when optimizer.step() returns, or at "
              "run.step().");
    return false;
  }
  explain_steps(stats, results.get<analysis::FunctionStats>().steady(stats.first_steady_step),
                report);
  add_kinds(results, report);
  return true;
}

void show_steps(const Results& results, Report& report) {
  if (!start_steps(results, report)) return;
  const auto stats = results.share<analysis::StepStats>();
  const auto overview = results.share<analysis::Overview>();
  const bool shows_all = stats->steady_steps + stats->warmup_steps <= analysis::kFirstStepsKept;
  Concatenation<ProcessSteps> steps;
  for (const ProcessSteps& process : stats->processes) {
    steps.add(process, process.kept.size());
    for (size_t i = 0; i < process.kept.size(); ++i) {
      const analysis::StepTimes step = process.step(i);
      const bool is_late = i + analysis::kLastStepsKept >= process.kept.size();
      if (shows_all || is_late || !step.cause.empty() || step.warmup) {
        report.table.rows.push_back(step_row(*overview, process, i));
      }
    }
  }
  if (shows_all) return;
  report.table.all_rows = {steps.size(), [stats, overview, steps](size_t index) {
                             const auto [process, step] = steps.find(index);
                             return step_row(*overview, process, step).cells;
                           }};
  report.table.notes.emplace_back(
      "Shown are the warm-up, the slow steps and the last five. See others with --steps A:B, or "
      "all with --format csv.");
}

}  // namespace opscope::views
