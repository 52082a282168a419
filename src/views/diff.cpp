// What did my change do?
#include <fmt/format.h>

#include "findings/sentences.h"
#include "model/units.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::ChangeKind;
using analysis::DiffEntry;
using analysis::Statistic;

constexpr double kNotableSpeedChange = 1.1;
constexpr uint64_t kFewestStepsForNoise = 5;
constexpr size_t kUnchangedRowsShown = 8;

int64_t whole(double number) { return std::llround(number); }

JsonValue paging_cell(const analysis::MedianTime& time,
                      const analysis::StepConditions& conditions) {
  return known_if(conditions.paging.has_value(), whole(time.paging_ns));
}

JsonValue faults_cell(const analysis::StepConditions& conditions) {
  return conditions.paging ? JsonValue(whole(conditions.paging->faults)) : JsonValue();
}

Row diff_row(const DiffEntry& entry, const analysis::ProfileDiff& diff) {
  const auto& [before, after] = entry.sides;
  std::string verdict = !entry.is_significant() ? "" : entry.change_ns > 0 ? "slower" : "faster";
  if (entry.kind == ChangeKind::kInside) verdict += " inside";
  if (entry.is_added || entry.is_removed) verdict = entry.is_added ? "added" : "removed";
  return {{entry.region ? findings::region_name(*entry.region) : entry.operator_name,
           std::string(entry.region ? "module" : "op"), entry.region ? entry.region->root : "",
           whole(before.total.median_ns), whole(after.total.median_ns),
           whole(before.device.median_ns), whole(after.device.median_ns), whole(entry.change_ns),
           whole(entry.noise_ns), before.calls, after.calls, entry.is_significant(), verdict,
           diff.kind,
           entry.old_region ? JsonValue(findings::region_name(*entry.old_region)) : JsonValue(),
           paging_cell(before.total, diff.conditions[0]),
           paging_cell(after.total, diff.conditions[1])}};
}

void add_diff_rows(const analysis::ProfileDiff& diff, Table& table) {
  std::vector<DiffEntry> entries = diff.entries;
  // A change that explains itself counts for what it adds to those of the modules in it.
  std::ranges::stable_sort(entries, {}, [](const DiffEntry& it) {
    const double inside_ns = it.kind < ChangeKind::kInside ? it.inside_ns : 0;
    return std::pair(it.kind, -std::abs(it.change_ns - inside_ns));
  });
  size_t unchanged = 0;
  for (const DiffEntry& entry : entries) {
    const auto& [before, after] = entry.sides;
    if (before.calls + after.calls + before.total.median_ns + after.total.median_ns == 0) continue;
    table.rows.emplace_back(diff_row(entry, diff)).is_routine =
        !entry.is_significant() && ++unchanged > kUnchangedRowsShown;
  }
}

Table diff_table(std::span<const analysis::ProfileDiff> diffs, bool has_devices) {
  Table table{.columns = {{"name", "Name"},
                          {"kind", "Kind", Unit::kText, 3},
                          {"root"},
                          {"before_ns", "Before", Unit::kNs},
                          {"after_ns", "After", Unit::kNs},
                          {"before_device_ns", has_devices ? "GPU before" : "", Unit::kNs, 1},
                          {"after_device_ns", has_devices ? "GPU after" : "", Unit::kNs, 1},
                          {"change_ns", "Change", Unit::kNs},
                          {"noise_ns", "Noise", Unit::kNs, 2},
                          {"before_calls", "Calls before", Unit::kDecimal, 4},
                          {"after_calls", "Calls after", Unit::kDecimal, 4},
                          {"significant"},
                          {"verdict", "Verdict"},
                          {"step_kind", diffs.size() > 1 ? "In" : ""},
                          {"before_name"},
                          {"before_paging_ns", "", Unit::kNs},
                          {"after_paging_ns", "", Unit::kNs}}};
  for (const analysis::ProfileDiff& diff : diffs) add_diff_rows(diff, table);
  table.notes.emplace_back(
      "Times are the medians of a step: a module's with its children, an operator's without.");
  return table;
}

std::string describe_diff(const analysis::ProfileDiff& diff, bool names_kind) {
  return fmt::format(
      "A step{} took {} before and {} after. {}", names_kind ? " of " + diff.kind : "",
      format_ns(diff.walls[0].median_ns), format_ns(diff.walls[1].median_ns),
      std::ranges::any_of(diff.entries, &DiffEntry::is_significant)
          ? fmt::format("The significant changes {} {} of a step.",
                        diff.slowdown < 0 ? "save" : "add", format_share(std::abs(diff.slowdown)))
          : "No change stands out from the noise.");
}

bool is_notable(double scale) { return std::max(scale, 1 / scale) > kNotableSpeedChange; }

void explain_waits(const analysis::ProfileDiff& diff, std::vector<std::string>& notes) {
  for (const size_t side : {0, 1}) {
    const analysis::StepConditions& it = diff.conditions.at(side);
    const std::string_view name = side == 0 ? "Before" : "After";
    if (diff.statistic == Statistic::kFastest && it.waited_share >= analysis::kLeastWaitedShare) {
      notes.push_back(fmt::format(
          "{}: a thread was preempted for {} of the time, and held up the others. So each part "
          "counts with its time in its fastest steps.",
          name, format_share(it.waited_share)));
    } else if (diff.statistic_of(side) == Statistic::kMean && it.preempted_share != 0) {
      notes.push_back(fmt::format(
          "{}: the thread was preempted for {} of the time, while the machine ran something else. "
          "That is left out, and the times are means.",
          name, format_share(it.preempted_share)));
    } else if (diff.waits_for_itself.at(side)) {
      notes.push_back(fmt::format(
          "{}: the job ran more threads and workers than it had cores. Their waits for each other "
          "are put down to the code.",
          name));
    }
  }
}

void explain_machine(const analysis::ProfileDiff& diff, std::vector<std::string>& notes) {
  if (is_notable(diff.machine_scale)) {
    notes.push_back(
        fmt::format("A fixed loop takes {:.2f} times as long, so a factor of {:.2f} is put down to "
                    "the machine and "
                    "left out of Change.",
                    diff.calibration_scale(), diff.machine_scale));
  }
  if (!is_notable(diff.typical_scale / diff.machine_scale)) return;
  const bool is_calibrated =
      std::ranges::all_of(diff.conditions, [](auto& it) { return it.calibration_ns > 0; });
  notes.push_back(fmt::format(
      "Nearly everything takes {:.2f} times as long. {}", diff.typical_scale,
      is_calibrated ? "The machine's speed does not explain that."
                    : "A trace lacks the machine's speed, so that is put down to the code."));
}

void explain_paging(const analysis::ProfileDiff& diff, std::vector<std::string>& notes) {
  if (!diff.paging) return;
  if (const auto& [before, after] = diff.malloc_settings; before != after) {
    notes.push_back(fmt::format("The settings of malloc changed from {} to {}.",
                                before.empty() ? "none" : before, after.empty() ? "none" : after));
  }
  const auto [before_ns, after_ns] =
      diff.paging->at_one_speed(diff.walls[0].paging_ns, diff.walls[1].paging_ns);
  const double notable_ns = analysis::kLeastChangeOfStep * diff.walls[0].median_ns;
  if (std::max(before_ns, after_ns) <= notable_ns) return;
  const double by_code_ns = diff.paging->by_code_ns();
  notes.push_back(fmt::format(
      "Page faults took about {} of a step before and {} after. {}", format_ns(before_ns),
      format_ns(after_ns),
      std::abs(by_code_ns) > notable_ns
          ? fmt::format("{} {} is put down to the code.",
                        by_code_ns > 0 ? "A rise of" : "A fall of", format_ns(std::abs(by_code_ns)))
          : "That can differ by chance, so it is left out of Change."));
}

void explain_program(const analysis::ProfileDiff& diff, std::vector<std::string>& notes) {
  const auto& [before, after] = diff.conditions;
  if (diff.has_other_inputs()) {
    notes.push_back(
        fmt::format("The model's inputs changed from {} to {}.", before.inputs, after.inputs));
  }
  if (diff.has_other_threads()) {
    notes.push_back(fmt::format("torch's number of threads changed from {} to {}.",
                                before.torch_threads, after.torch_threads));
  }
  std::array<double, 2> calls = {};
  for (const DiffEntry& entry : diff.entries) {
    for (const size_t side : {0, 1})
      calls.at(side) += entry.region ? entry.sides.at(side).calls : 0;
  }
  if (calls[0] * calls[1] != 0 && is_notable(calls[1] / calls[0])) {
    notes.push_back(fmt::format("A step's calls of modules changed from {:.0f} to {:.0f}.",
                                calls[0], calls[1]));
  }
}

Fields diff_facts(const analysis::ProfileDiff& diff) {
  constexpr std::array kStatisticNames = {"median", "mean", "fastest"};
  return {{"before_step_ns", static_cast<int64_t>(diff.walls[0].median_ns)},
          {"after_step_ns", static_cast<int64_t>(diff.walls[1].median_ns)},
          {"machine_scale", diff.machine_scale},
          {"slowdown", diff.slowdown},
          {"step_kind", diff.kind},
          {"statistic", std::string(kStatisticNames.at(static_cast<size_t>(diff.statistic)))},
          {"calibration_scale", diff.calibration_scale()},
          {"before_preempted_share", diff.conditions[0].preempted_share},
          {"after_preempted_share", diff.conditions[1].preempted_share},
          {"before_page_faults", faults_cell(diff.conditions[0])},
          {"after_page_faults", faults_cell(diff.conditions[1])},
          {"before_paging_ns", paging_cell(diff.walls[0], diff.conditions[0])},
          {"after_paging_ns", paging_cell(diff.walls[1], diff.conditions[1])}};
}

void add_side(std::string_view side, const Results& results, uint64_t steps, Report& report) {
  const Report own = start_report(results);
  for (const std::string& warning : own.warnings) {
    report.warnings.push_back(fmt::format("{}: {}", side, warning));
  }
  analysis::add_by_key(report.lost, own.lost);
  report.wall_ns = own.wall_ns;
  report.steps = own.steps;
  report.recorder_share = own.recorder_share;
  if (steps >= kFewestStepsForNoise) return;
  report.warnings.push_back(fmt::format(
      "{}: {} cannot show how much steps vary, so noise may pass for a change. Record more.", side,
      count_of(steps, "step")));
}

}  // namespace

Report diff_report(const Results& before, const Results& after,
                   std::span<const analysis::ProfileDiff> diffs) {
  const analysis::ProfileDiff& diff = analysis::slowest(diffs);
  Report report;
  report.view = "diff";
  add_side("Before", before, diff.steps[0], report);
  add_side("After", after, diff.steps[1], report);
  if ((before.options.raw && before.overview().level != after.overview().level) ||
      before.overview().is_imported != after.overview().is_imported) {
    report.warnings.emplace_back(
        "The two were recorded at different levels or by different profilers, so the recording's "
        "own cost differs too.");
  }
  List kinds;
  for (const analysis::ProfileDiff& it : diffs) {
    report.headline += (kinds.empty() ? "" : " ") + describe_diff(it, diffs.size() > 1);
    kinds.emplace_back(diff_facts(it));
  }
  report.table = diff_table(diffs, before.overview().has_devices || after.overview().has_devices);
  explain_waits(diff, report.table.notes);
  explain_machine(diff, report.table.notes);
  explain_paging(diff, report.table.notes);
  explain_program(diff, report.table.notes);
  report.facts = diff_facts(diff);
  report.facts.emplace_back("kinds", std::move(kinds));
  return report;
}

}  // namespace opscope::views
