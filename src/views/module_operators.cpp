// For the page: the operators and nodes that each module ran itself.
#include "views/views.h"

namespace opscope::views {

void show_module_operators(const Results& results, Report& report) {
  report.view = "ops --module PATH";  // Where the page says to find the rows that it leaves out.
  report.table.columns = {{"root"},    {"path"},      {"name"},  {"calls"},
                          {"self_ns"}, {"device_ns"}, {"weight"}};
  for (const auto& [key, times] : results.get<analysis::ModuleOperatorStats>().times) {
    const auto& [root, path, name] = key;
    const int64_t self_ns = times.net_self_ns(results.options);
    const int64_t weight = self_ns + times.device_ns;
    report.table.rows.push_back(
        {.cells = {root, path, name, times.calls, self_ns, times.device_ns, weight},
         .weight = weight});
  }
}

}  // namespace opscope::views
