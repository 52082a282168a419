// Which rank do the others hang on, and where does each stand?
#include <fmt/format.h>

#include "findings/sentences.h"
#include "views/views.h"

namespace opscope::views {
namespace {

Row ending_row(const analysis::RankEnding& rank) {
  constexpr std::array kStates = {"finished", "failed", "timed out", "issued", "unfinished"};
  const bool is_involved = rank.verdict != analysis::RankVerdict::kUninvolved;
  Row row{{rank.rank, rank.is_culprit(),
           known_if(is_involved, std::string(findings::verdict_word(rank.verdict))),
           std::string(kProcessStateNames.at(static_cast<size_t>(rank.state))), rank.step,
           rank.waits_for, known_if(rank.waited_ns != 0, rank.waited_ns),
           known_if(!rank.stack.empty(), fmt::to_string(fmt::join(rank.stack, " > "))),
           uint64_t{rank.pid}}};
  if (const analysis::LastCollective* call = rank.collective) {
    row.cells.insert(row.cells.end(), {call->kind, rank.group->group, call->sequence, call->bytes,
                                       std::string(kStates.at(static_cast<size_t>(call->state))),
                                       known_if(!call->module.empty(), call->module)});
  }
  row.cells.resize(15);
  row.is_routine = true;
  return row;
}

}  // namespace

void show_hang(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::HangStats>();
  Table& table = report.table;
  table.columns = {{"rank", "Ranks"},
                   {"culprit", "Culprit"},
                   {"verdict", "Verdict"},
                   {"state", "Process"},
                   {"step", "Step", Unit::kCount},
                   {"waits_for", "Waits for", Unit::kCount},
                   {"waited_ns", "Waited", Unit::kNs},
                   {"stack"},
                   {"pid"},
                   {"collective"},
                   {"group"},
                   {"sequence"},
                   {"bytes"},
                   {"collective_state"},
                   {"module"}};
  for (const analysis::RankEnding& rank : stats.ranks) table.rows.push_back(ending_row(rank));
  for (const auto& alike : findings::fold_alike_ranks(stats)) {
    const analysis::RankEnding& first = *alike.front();
    Row& row = table.rows[&first - stats.ranks.data()];
    row.is_routine = false;
    row.label = findings::name_ranks(alike);
    if (first.collective != nullptr)
      row.details.push_back("Last collective: " + findings::describe_last_collective(first));
    if (!first.stack.empty())
      row.details.push_back(fmt::format("Stack: {}", fmt::join(first.stack, " > ")));
  }
  report.facts = {{"hangs", stats.hangs()}};
  if (stats.ranks.empty()) {
    report.warnings.emplace_back(
        results.overview().is_imported
            ? "A trace from torch.profiler does not say which collectives are unfinished."
            : "No recorded process was part of a group.");
    return;
  }
  // The rows say the same, and once for all the ranks that are alike.
  std::erase_if(report.warnings, [](const std::string& it) {
    return it.starts_with("The run of ") || it.starts_with("Thread ") ||
           it.starts_with("Last Python stack");
  });
  table.notes.push_back(stats.hangs() ? findings::describe_hang(stats)
                                      : "No rank hangs in a collective.");
  if (!std::ranges::all_of(stats.ranks, &analysis::RankEnding::is_recording)) {
    report.warnings.emplace_back(
        "Some ranks' last steps are not among these, so where they stand is not known.");
  }
}

}  // namespace opscope::views
