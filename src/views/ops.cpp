// Which operator, backward node or scope took the time?
#include "views/columns.h"
#include "views/origins.h"
#include "views/views.h"

namespace opscope::views {

Table operators_table(const Results& results, const analysis::OperatorStats& stats,
                      std::span<const std::pair<std::string, analysis::CallTimes>> operators,
                      const analysis::SteadyState* steady) {
  const analysis::Overview& overview = results.overview();
  const analysis::ReportOptions& options = results.options;
  const auto [share, device_share] = share_columns(stats.all.device_ns != 0);
  Table table{.columns = {{"name", "Operator"},
                          {"kind"},
                          {"calls", "Calls", Unit::kCount},
                          {"total_ns", "Total", Unit::kNs},
                          {"self_ns", "Self", Unit::kNs},
                          {"min_ns", "Min", Unit::kNs, 3},
                          {"max_ns", "Max", Unit::kNs, 2},
                          {"mean_ns", "Mean", Unit::kNs, 1},
                          {"device_ns", overview.has_devices ? "GPU" : "", Unit::kNs},
                          share}};
  add_flop_columns(table, stats.all.flops != 0);
  add_origin_columns(table);
  table.columns.insert(
      table.columns.end(),
      {recorder_column(overview, options), {"total_recorder_ns", "", Unit::kNs}, device_share});
  for (const auto& [name, times] : operators) {
    const int64_t each_ns = times.total_recorder_ns / static_cast<int64_t>(times.calls);
    table.rows.push_back(
        {{name, std::string(kEventKindNames.at(static_cast<size_t>(times.kind))), times.calls,
          total_time(options, times), self_time(options, times),
          net_time(options, times.min_ns, times.min_ns - times.net_min_ns),
          net_time(options, times.max_ns, times.max_ns - times.net_max_ns),
          net_time(options, times.mean_ns(), each_ns), times.device_ns,
          steady != nullptr ? steady->self_share(times.net_self_ns(options), options)
                            : ratio(times.net_self_ns(options), stats.all.net_self_ns(options)),
          flops_cell(times.flops), flop_rate_cell(times.flops, times.flops_ns())}});
    const auto origin = stats.origins.find(name);
    add_origin(origin != stats.origins.end() ? origin->second : analysis::OriginNames(),
               table.rows.back());
    table.rows.back().cells.insert(
        table.rows.back().cells.end(),
        {times.self_recorder_ns, times.total_recorder_ns,
         steady != nullptr ? steady->share(times.device_ns)
                           : ratio(times.device_ns, stats.all.device_ns)});
  }
  return table;
}

void show_ops(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::OperatorStats>();
  report.table = operators_table(results, stats, stats.ranked);
  report.table.sort_by("self");
  if (stats.all.device_ns != 0) report.table.sort_by("device");
  if (results.overview().level < Level::kOps && !results.overview().is_imported) {
    report.warnings.emplace_back(
        "This recording holds backward nodes and scopes but no operators: record with --level "
        "ops.");
  } else if (report.table.rows.empty()) {
    report.warnings.emplace_back("No operator was recorded in these steps.");
  }
}

}  // namespace opscope::views
