// Which chain of work sets the length of a step?
#include <fmt/format.h>

#include "model/units.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {

void show_critical_path(const Results& results, Report& report) {
  constexpr size_t kRowsShown = 20;
  const auto& path = results.get<analysis::CriticalPath>();
  Table& table = report.table;
  table.columns = {{"kind", "Kind"},
                   module_column(results.overview()),
                   {"rank", path.processes.size() > 1 ? "Rank" : "", Unit::kCount},
                   {"total_ns", "Time", Unit::kNs},
                   share_column()};
  if (path.steps == 0) {
    report.warnings.emplace_back("No whole step was recorded.");
    return;
  }
  int64_t total_ns = 0;
  std::map<std::string, int64_t> kinds_ns;
  for (const auto& [part, ns] : path.parts_ns) {
    total_ns += ns;
    kinds_ns[part.kind] += ns;
  }
  for (const auto& [part, ns] : path.parts_ns) {
    table.rows.push_back({{part.kind, known_if(!part.module.empty(), part.module), part.rank, ns,
                           ratio(ns, total_ns)}});
  }
  table.sort_by("total");
  if (!results.options.sort.empty()) table.sort_by(results.options.sort);
  for (size_t i = kRowsShown; i < table.rows.size(); ++i) table.rows[i].is_routine = true;
  table.notes.push_back(fmt::format(
      "The path through the last {} takes {}.{}", count_of(path.steps, "step"), format_ns(total_ns),
      table.rows.size() > kRowsShown
          ? fmt::format(" These are {} of {} rows.", kRowsShown, table.rows.size())
          : ""));
  report.facts = {{"total_ns", total_ns}, {"path_steps", path.steps}};
  Table kinds{.title = "By kind",
              .columns = {{"kind", "Kind"}, {"total_ns", "Time", Unit::kNs}, share_column()},
              .key = "kinds"};
  for (const auto& [kind, ns] : kinds_ns) kinds.rows.push_back({{kind, ns, ratio(ns, total_ns)}});
  kinds.sort_by("total");
  report.excerpts.push_back(std::move(kinds));
}

}  // namespace opscope::views
