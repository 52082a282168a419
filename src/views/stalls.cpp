// Which calls make the CPU wait for the GPU, and how busy is the GPU?
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {

void show_stalls(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::StallStats>();
  Table& table = report.table;
  table.columns = {{"name", "Operator"},
                   module_column(results.overview()),
                   {"source"},
                   {"call", "Waits in", Unit::kText, 1},
                   {"cause", "Cause", Unit::kText, 2},
                   {"calls", "Calls", Unit::kCount},
                   {"total_ns", "Waited", Unit::kNs},
                   share_column()};
  for (const auto& [site, times] : stats.stalls) {
    Row row{{site.name, site.module, site.source, site.runtime_call,
             std::string(analysis::kWaitCauseNames.at(static_cast<size_t>(site.cause))),
             times.calls, times.total_ns, ratio(times.total_ns, stats.wall_ns)}};
    if (site.name.empty()) row.label = "(no operator)";
    if (!site.source.empty()) row.details = {"at " + site.source};
    table.rows.push_back(std::move(row));
  }
  table.sort_by("total");
  if (stats.work_count == 0) {
    report.warnings.emplace_back("This recording holds no GPU work.");
    return;
  }
  if (table.rows.empty()) report.warnings.emplace_back("The CPU never waited for the GPU.");
  report.facts = {{"busy_share", stats.busy_share()},
                  {"wait_share", stats.wait_share()},
                  {"mean_work_ns", stats.mean_work_ns()},
                  {"busy_ns", stats.busy_ns},
                  {"wall_ns", stats.wall_ns}};
}

}  // namespace opscope::views
