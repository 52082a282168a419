// The module with the most time of its own.
#include <fmt/format.h>

#include "findings/finding.h"
#include "model/units.h"

namespace opscope::findings {

namespace {

/// "h.0.mlp" for "h.[0-11].mlp".
std::string first_of_folded(std::string path) {
  for (size_t open = 0; (open = path.find('[', open)) != std::string::npos;) {
    const size_t end = path.find_first_not_of("0123456789", open + 1);
    const size_t close = path.find(']', open);
    if (close == std::string::npos) break;
    path.replace(open, close + 1 - open, path.substr(open + 1, end - open - 1));
  }
  return path;
}

}  // namespace

void find_top_module(const analysis::Results& results, Findings& found) {
  const auto& steady = results.get<analysis::SteadyState>();
  const analysis::ModuleStats& stats = steady.modules;
  const auto self_ns = [&](const analysis::ModuleTotals& it) {
    return it.net_self_ns(results.options);
  };
  const auto top = std::ranges::max_element(stats.modules, {}, self_ns);
  // Beside replays, the modules that do run are a small part of the model.
  if (top == stats.modules.end() || find_kind(found, "cuda_graphs") != nullptr) return;
  const auto [root, path] = stats.root_and_path(top - stats.modules.begin());
  const std::string& name = path.empty() ? root : path;
  const std::string label = steady.has_several_roots && !path.empty() ? root + ":" + path : name;
  const double share = steady.share(self_ns(*top));
  found.push_back(
      {"module",
       fmt::format("Module {} ({}) has the most {}time of its own: {}, {} of the total.", label,
                   top->type, results.overview().has_devices ? "CPU " : "",
                   format_ns(self_ns(*top)), format_share(share)),
       share,
       "See what it runs with " +
           view_options(results.options, "ops",
                        results.options.fold ? first_of_folded(label) : label),
       "modules", name, false});
}

}  // namespace opscope::findings
