// The module with the most time of its own.
#include <fmt/format.h>

#include "findings/finding.h"
#include "model/units.h"

namespace opscope::findings {

void find_top_module(const analysis::Results& results, Findings& found) {
  const auto& stats = results.get<analysis::ModuleStats>();
  const auto top = std::ranges::max_element(stats.modules, {}, &analysis::ModuleTotals::self_ns);
  if (top == stats.modules.end()) return;
  const auto [root, path] = stats.root_and_path(top - stats.modules.begin());
  const std::string& name = path.empty() ? root : path;
  const double share = share_of_total(results, top->self_ns);
  found.push_back(
      {"module",
       fmt::format("Module {} ({}) has the most {}time of its own: {}, {} of the total.", name,
                   top->type, results.overview().has_devices ? "CPU " : "", format_ns(top->self_ns),
                   format_share(share)),
       share, "See what it runs with --view ops --module " + name, "modules", name, false});
}

}  // namespace opscope::findings
