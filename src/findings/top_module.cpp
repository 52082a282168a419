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

std::string module_label(const analysis::Results& results, size_t module) {
  const auto& steady = results.get<analysis::SteadyState>();
  const auto [root, path] = steady.modules.root_and_path(module);
  if (path.empty() || results.overview().is_imported) return steady.modules.modules[module].segment;
  return steady.has_several_roots ? root + ":" + path : path;
}

/// By module: its time with its children's, and its own.
std::vector<std::pair<int64_t, int64_t>> module_times(const analysis::Results& results,
                                                      bool on_device) {
  std::vector<std::pair<int64_t, int64_t>> times;
  for (const analysis::ModuleTotals& it : results.get<analysis::SteadyState>().modules.modules) {
    if (!on_device) {
      times.emplace_back(it.times.net_ns(results.options), it.net_self_ns(results.options));
      continue;
    }
    times.emplace_back(it.times.device_ns(), it.times.device_ns());
    if (it.parent != kNoNode) times[it.parent].second -= it.times.device_ns();
  }
  return times;
}

}  // namespace

void find_top_module(const analysis::Results& results, Findings& found) {
  const auto& steady = results.get<analysis::SteadyState>();
  const std::vector<analysis::ModuleTotals>& modules = steady.modules.modules;
  // Beside replays, the modules that do run are a small part of the model.
  if (modules.empty() || find_kind(found, "cuda_graphs") != nullptr) return;
  const bool on_device = steady.modules.total().device_ns() > steady.modules.outside.device_ns();
  const auto times = module_times(results, on_device);
  const auto top = static_cast<size_t>(
      std::ranges::max_element(times, {}, [](auto& it) { return it.second; }) - times.begin());
  const int64_t ns = times[top].second;
  std::string text =
      fmt::format("Module {} ({}) has the most {}time of its own: {}, {} of the total.",
                  module_label(results, top), modules[top].type, on_device ? "GPU " : "",
                  format_ns(ns), format_share(steady.share(ns)));
  size_t part = top;
  for (size_t i = 0; i < modules.size(); ++i) {
    const bool is_repeated =
        modules[i].parent != kNoNode && modules[modules[i].parent].segment.starts_with('[');
    if (is_repeated && times[i].first > (part == top ? ns : times[part].first)) part = i;
  }
  if (part != top) {
    text += fmt::format(" The largest part of the repeated layers is {}, with {}.",
                        module_label(results, part), format_share(steady.share(times[part].first)));
  }
  const auto [root, path] = steady.modules.root_and_path(top);
  const std::string subject = path.empty()           ? root
                              : results.options.fold ? path
                                                     : first_of_folded(path);
  found.push_back(
      {"module", text, steady.share(ns),
       "See what it runs with " +
           view_options(results.options, "ops", first_of_folded(module_label(results, top))),
       "modules", subject, false});
}

}  // namespace opscope::findings
