// For `opscope.print_modules`: one model's tree, with a line for each method of each module.
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {

void show_methods(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::MethodStats>();
  const uint64_t samples = results.overview().samples;
  report.table.columns = {{"path", "Module"},
                          {"type", "Type", Unit::kText, 2},
                          {"method", "Method"},
                          {"calls", "Calls", Unit::kCount},
                          {"total_ns", "Time", Unit::kNs},
                          {"us_per_sample", samples != 0 ? "µs/sample" : "", Unit::kDecimal},
                          share_column()};
  for (const auto& [module, depth, is_leaf, compiled, methods] : stats.modules) {
    for (const std::string& method : results.options.methods) {
      const auto found = methods.find(method);
      if (found == methods.end() && depth != 0) continue;
      const auto [calls, ns] = found != methods.end() ? found->second : analysis::MethodTimes();
      report.table.rows.push_back(
          {{module.path, module.type, method, known_if(method != "backward", calls), ns,
            ratio(ns, samples) / 1000, ratio(ns, stats.total_ns)},
           (depth == 0 ? module.root : module.path) + (compiled ? " (compiled)" : ""),
           depth,
           is_leaf});
    }
  }
}

}  // namespace opscope::views
