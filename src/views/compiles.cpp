// What did compilation cost, and why was it repeated?
#include <fmt/format.h>

#include <sstream>

#include "findings/sentences.h"
#include "model/units.h"
#include "views/views.h"

namespace opscope::views {
namespace {

// Of the compilation. Shorter phases are in the JSON alone.
constexpr double kShownPhaseShare = 0.02;

List phase_cells(std::span<const analysis::PhaseTree> phases) {
  List cells;
  for (const analysis::PhaseTree& phase : phases) {
    cells.emplace_back(Fields{{"name", phase.name},
                              {"calls", phase.calls},
                              {"total_ns", phase.total_ns},
                              {"phases", phase_cells(phase.phases)}});
  }
  return cells;
}

// Wrapping a line drops its leading spaces, so dots show the depth.
void add_phase_lines(const analysis::PhaseTree& parent, int64_t whole_ns, const std::string& dots,
                     std::vector<std::string>& lines) {
  for (const analysis::PhaseTree& phase : parent.phases) {
    if (ratio(phase.total_ns, whole_ns) < kShownPhaseShare) continue;
    lines.push_back(fmt::format("{}{} {}", dots, phase.name, format_ns(phase.total_ns)));
    add_phase_lines(phase, whole_ns, dots + ". ", lines);
  }
}

/// Torch's messages often have several.
void add_lines(const std::string& text, std::vector<std::string>& lines) {
  std::istringstream stream(text);
  for (std::string line; std::getline(stream >> std::ws, line);) lines.push_back(line);
}

/// The rows of the table of graph breaks that are this compilation's.
List own_breaks(const analysis::CompileRun& run, const Table& breaks) {
  List found;
  for (const Row& row : breaks.rows) {
    const std::string start = std::get<std::string>(row.cells.front()) + ": ";
    const auto is_there = [&](const std::string& reason) { return reason.starts_with(start); };
    if (std::ranges::none_of(run.graph_breaks, is_there)) continue;
    Fields fields;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      fields.emplace_back(breaks.columns[i].key, row.cells[i]);
    }
    found.emplace_back(std::move(fields));
  }
  return found;
}

Row compile_row(const analysis::CompileRun& run, const Table& breaks) {
  List dimensions;
  for (const auto& [input, dimension] : run.varying_dimensions()) {
    dimensions.emplace_back(Fields{{"input", input}, {"dimension", dimension}});
  }
  const std::string advice = findings::mark_dynamic_advice(run);
  Row row{{run.function, run.step, run.rank, run.pid, run.whole.total_ns,
           run.whole.phases.empty() ? phase_cells({&run.whole, 1}) : phase_cells(run.whole.phases),
           run.reason, run.error, List(run.graph_breaks.begin(), run.graph_breaks.end()),
           std::move(dimensions), advice, own_breaks(run, breaks)}};
  if (!run.error.empty()) add_lines("Failed: " + run.error, row.details);
  if (!run.reason.empty()) add_lines("Recompiled because: " + run.reason, row.details);
  if (!advice.empty()) row.details.push_back(advice);
  for (const std::string& why : run.graph_breaks) add_lines("Graph break: " + why, row.details);
  add_phase_lines(run.whole, run.whole.total_ns, "", row.details);
  return row;
}

Table graph_breaks_table(const analysis::GraphBreakStats& stats) {
  Table table{.title = "Graph breaks",
              .columns = {{"source", "Line"},
                          {"module", "Module"},
                          {"modules"},
                          {"step_ns", "Per step", Unit::kNs},
                          {"reason"}},
              .key = "graph_breaks"};
  for (const auto& [place, cost] : stats.breaks) {
    const auto& [source, reason] = place;
    std::string module = cost.modules.empty() ? "" : *cost.modules.begin();
    if (cost.modules.size() > 1) module += fmt::format(" and {} more", cost.modules.size() - 1);
    table.rows.push_back({.cells = {source, module, List(cost.modules.begin(), cost.modules.end()),
                                    cost.total_ns / static_cast<int64_t>(cost.steps), reason},
                          .label = source.substr(source.rfind('/') + 1),
                          .details = {reason}});
  }
  table.sort_by("step");
  return table;
}

}  // namespace

void show_compiles(const Results& results, Report& report) {
  const std::vector<analysis::CompileRun>& runs = results.get<analysis::CompileStats>().runs;
  const bool has_ranks = std::ranges::any_of(runs, [](auto& it) { return it.rank.has_value(); });
  report.table.columns = {{"function", "Function"},
                          {"step", "Step", Unit::kCount},
                          {"rank", has_ranks ? "Rank" : "", Unit::kCount},
                          {"pid"},
                          {"total_ns", "Time", Unit::kNs},
                          {"phases"},
                          {"reason"},
                          {"error"},
                          {"graph_breaks"},
                          {"dynamic_dimensions"},
                          {"advice"},
                          {"graph_break_costs"}};
  const Table breaks = graph_breaks_table(results.get<analysis::GraphBreakStats>());
  for (const analysis::CompileRun& run : runs)
    report.table.rows.push_back(compile_row(run, breaks));
  if (!breaks.rows.empty()) report.excerpts.push_back(breaks);
  if (!runs.empty() || !breaks.rows.empty()) return;
  report.warnings.emplace_back(
      results.overview().is_imported
          ? "Only opscope's own recordings list compilations: record with `opscope run`."
          : "Nothing was compiled in the recorded steps. Every level records torch.compile and "
            "opscope.trace, but --steps may leave out the first calls.");
}

}  // namespace opscope::views
