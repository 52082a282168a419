// What should I do first? A few findings, the largest first, then the top modules and operators.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"
#include "views/views.h"

namespace opscope::views {
namespace {

constexpr size_t kModuleRows = 20;
constexpr size_t kOperatorRows = 10;

/// The least time that is among the `most` largest. A zero is not, unless all are zero.
int64_t least_shown_ns(std::vector<int64_t> times_ns, size_t most) {
  if (times_ns.size() <= most) return INT64_MIN;
  std::ranges::sort(times_ns, std::greater());
  return times_ns[most - 1] == 0 && times_ns[0] != 0 ? 1 : times_ns[most - 1];
}

std::string excerpt_count(const Table& table, size_t all, size_t most, std::string_view view) {
  if (all <= most) return "";
  return fmt::format(" (top {} of {}; all with --view {})", table.rows.size(), all, view);
}

uint64_t steady_samples(const Results& results) {
  const analysis::Overview& overview = results.overview();
  const uint64_t left_out = results.get<analysis::StepStats>().first_steady_step;
  return overview.samples - std::llround(ratio(overview.samples * left_out, overview.steps));
}

Row finding_row(const findings::Finding& it, const findings::SteadyStep& step) {
  const auto& [saving_ns, estimate, fix, source] = it.remedy;
  Row row{{it.text, it.share, it.advice, it.kind, it.is_alarm, it.view, it.subject, saving_ns,
           known_if(!estimate.empty(), estimate), known_if(!fix.empty(), fix),
           known_if(!source.empty(), source)},
          it.text};
  if (!source.empty()) row.details.push_back("Line: " + source);
  if (!fix.empty()) row.details.push_back("Fix: " + fix);
  if (saving_ns) {
    row.details.push_back(fmt::format("Saves: about {} a step, {} ({}).", format_ns(*saving_ns),
                                      format_share(step.share(static_cast<double>(*saving_ns))),
                                      estimate));
  }
  row.details.push_back(it.advice);
  return row;
}

void add_verdict(const Results& results, const findings::Findings& found,
                 const findings::SteadyStep& step, Report& report) {
  const bool is_healthy =
      std::ranges::none_of(found, [&](auto& it) { return step.calls_for_change(it); });
  const bool can_tell = step.count != 0 && !found.empty();
  if (can_tell && is_healthy) {
    std::vector<std::string> parts;
    for (size_t i = 0; i < kActivities; ++i) {
      const auto activity = static_cast<Activity>(i);
      const double share = results.get<analysis::StepStats>().share(activity);
      if (share >= 0.01)
        parts.push_back(fmt::format("{} {}", activity_word(activity), format_share(share)));
    }
    report.table.preface = fmt::format(
        "The loop looks healthy: no rule finds a change that is worth 3% of a step{}. A step of {} "
        "goes to {}.",
        results.get<analysis::PatternStats>().level < Level::kOps ? ", though most need --level ops"
                                                                  : "",
        format_ns(step.ns), fmt::join(parts, ", "));
    if (const int64_t comm_ns = results.get<analysis::SteadyState>().modules.total().comm_ns) {
      report.table.preface += fmt::format(" Collectives are under way for {} a step: see {}",
                                          format_ns(step.mean_ns(comm_ns)),
                                          findings::view_options(results.options, "collectives"));
    }
  }
  report.facts.insert(
      report.facts.end(),
      {{"steady_step_ns", known_if(step.count != 0, int64_t{std::llround(step.ns)})},
       {"healthy", known_if(can_tell, is_healthy)},
       {"verdict", known_if(can_tell && is_healthy, report.table.preface)}});
}

void add_start_up(const Results& results, Report& report) {
  constexpr double kLeastShare = 0.05;
  const auto& steps = results.get<analysis::StepStats>();
  report.facts.emplace_back("start_up_ns", steps.start_up_ns);
  if (steps.first_steady_step == 0) return;
  report.table.notes.push_back(
      fmt::format("Start-up took {}, to the end of step {}, and is left out of this summary.",
                  format_ns(steps.start_up_ns), steps.first_steady_step - 1));
  const analysis::FunctionTimes times =
      results.get<analysis::FunctionStats>().of_steps(0, steps.first_steady_step).all;
  const analysis::SampledTime all = times.total();
  List functions;
  std::vector<std::string> parts;
  for (const analysis::FunctionTime& it : times.largest()) {
    const double share = ratio(it.time.ns, all.ns);
    if (share < kLeastShare || it.time.samples < 3) break;
    // Ranks start side by side.
    const int64_t ns =
        std::llround(share * static_cast<double>(std::min(all.ns, steps.start_up_ns)));
    parts.push_back(fmt::format("{} in {}", format_ns(ns), it.describe()));
    functions.emplace_back(Fields{{"function", it.subject().name},
                                  {"source", it.subject().source},
                                  {"total_ns", ns},
                                  {"samples", it.time.samples}});
  }
  if (parts.empty()) return;
  report.facts.emplace_back("start_up_functions", std::move(functions));
  report.table.notes.push_back(fmt::format("It spent {}.", fmt::join(parts, "; ")));
}

/// Only one that has taken much longer than the others, since most recordings end in a step.
void add_unfinished_step(const Results& results, const findings::SteadyStep& step, Report& report) {
  constexpr double kLeastSteps = 3;
  constexpr double kLeastNs = 100e6;
  const auto [ns, number] = results.get<analysis::SteadyState>().longest_unfinished;
  if (step.count == 0 || static_cast<double>(ns) < std::max(kLeastNs, kLeastSteps * step.ns))
    return;
  analysis::ReportOptions last = results.options;
  last.steps.first = number;
  report.table.notes.push_back(fmt::format(
      "Step {} did not finish, and is left out of this summary. It spent {} in modules: see {}",
      number, format_ns(ns), findings::view_options(last, "modules")));
}

/// The tree stays whole, since a parent has at least its child's time.
Table top_modules(const Results& results, const analysis::FunctionCauses& causes) {
  const auto& stats = results.get<analysis::SteadyState>().modules;
  const auto time_of = [&results](const analysis::ModuleTimes& times) {
    return results.overview().has_devices ? times.device_ns() : times.net_ns(results.options);
  };
  std::vector<int64_t> times_ns;
  times_ns.reserve(stats.modules.size() + 1);
  for (const auto& module : stats.modules) times_ns.push_back(time_of(module.times));
  times_ns.push_back(time_of(stats.outside));
  const int64_t least_ns = least_shown_ns(times_ns, kModuleRows);
  std::vector<size_t> shown;
  for (size_t i = 0; i < stats.modules.size(); ++i) {
    if (times_ns[i] >= least_ns) shown.push_back(i);
  }
  analysis::Overview overview = results.overview();
  overview.samples = steady_samples(results);
  Table table = modules_table(overview, results.options, stats, shown, causes.outside,
                              &results.get<analysis::SteadyState>());
  table.title = "Modules" + excerpt_count(table, times_ns.size(), kModuleRows, "modules");
  return table;
}

Table top_operators(const Results& results) {
  const analysis::OperatorStats& stats = results.get<analysis::SteadyState>().operators;
  auto operators = stats.ranked;
  const auto time_of = [&results](const auto& it) {
    return results.overview().has_devices ? it.second.device_ns
                                          : it.second.net_self_ns(results.options);
  };
  std::ranges::stable_sort(operators, std::greater(), time_of);
  std::vector<int64_t> times_ns(operators.size());
  std::ranges::transform(operators, times_ns.begin(), time_of);
  const int64_t least_ns = least_shown_ns(times_ns, kOperatorRows);
  std::erase_if(operators, [&](const auto& it) { return time_of(it) < least_ns; });
  // One that launches all of a product's work, as flash attention's inner call does, shows its
  // FLOPs.
  for (auto& [name, times] : operators) {
    const auto outer = std::ranges::find(stats.ranked, times.device_ns,
                                         [](auto& it) { return it.second.flops_device_ns; });
    if (times.flops != 0 || times.device_ns == 0 || outer == stats.ranked.end()) continue;
    times.flops = outer->second.flops;
    times.flops_device_ns = times.device_ns;
  }
  Table table = operators_table(results, stats, operators, &results.get<analysis::SteadyState>());
  table.title = "Operators" + excerpt_count(table, times_ns.size(), kOperatorRows, "ops");
  return table;
}

}  // namespace

void request_summary_inputs(Results& results) {
  findings::request_inputs(results);
  results.request<analysis::GenerationStats, analysis::SteadyState, analysis::StepStats>();
}

void show_summary(const Results& results, Report& report) {
  report.table = {"Findings",
                  {{"finding"},
                   {"share", "", Unit::kShare},
                   {"advice"},
                   {"kind"},
                   {"alarm"},
                   {"view"},
                   {"subject"},
                   {"saving_ns", "", Unit::kNs},
                   {"estimate"},
                   {"fix"},
                   {"source"}}};
  const findings::Findings found = findings::run_rules(results);
  const findings::SteadyStep step(results);
  for (const findings::Finding& it : found) report.table.rows.push_back(finding_row(it, step));
  add_verdict(results, found, step, report);
  if (report.table.rows.empty())
    report.warnings.emplace_back("No module or operator was recorded.");
  add_flop_utilization(results, report);
  add_start_up(results, report);
  add_unfinished_step(results, step, report);
  add_kinds(results, report);
  const analysis::FunctionCauses causes = results.get<analysis::FunctionStats>().steady(
      results.get<analysis::StepStats>().first_steady_step);
  if (results.get<analysis::SteadyState>().modules.modules.empty() && !causes.all.chains.empty()) {
    report.excerpts.push_back(functions_table(causes.all, kOperatorRows));
    report.excerpts.back().key = "functions";
  }
  report.excerpts.push_back(top_modules(results, causes));
  report.excerpts.push_back(top_operators(results));
}

}  // namespace opscope::views
