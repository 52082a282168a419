// For `opscope.control`: the table that PaddlePaddle's profiler prints.
#include <fmt/format.h>

#include "views/views.h"

namespace opscope::views {
namespace {

template <class Map>
auto by_first_completion(const Map& map, auto times_of) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(map.size());
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::stable_sort(
      entries, {}, [&](auto* it) { return std::invoke(times_of, it->second).first_end_ns; });
  return entries;
}

Table events_table(std::string title, const analysis::CallsByName& events,
                   const analysis::ReportOptions& options) {
  Table table{std::move(title),
              {{"name", "Event"},
               {"calls", "Calls", Unit::kCount},
               {"total_ns", "Total", Unit::kNs},
               {"cpu_ns", options.with_devices ? "CPU Time" : "", Unit::kNs},
               {"device_ns", options.with_devices ? "GPU Time" : "", Unit::kNs},
               {"min_ns", "Min", Unit::kNs},
               {"max_ns", "Max", Unit::kNs},
               {"ave_ns", "Ave", Unit::kNs},
               {"ratio", "Ratio", Unit::kShare}}};
  int64_t covered_ns = 0;
  for (const auto& [name, event] : events) {
    covered_ns += event.times.self_ns;
    for (const auto& entry : event.nested) covered_ns += entry.second.self_ns;
  }
  const auto add_row = [&](const std::string& name, const analysis::CallTimes& times,
                           size_t depth) {
    if (times.calls == 0) return;
    table.rows.push_back(
        {.cells = {name, times.calls, times.total_ns, times.total_ns, times.device_ns, times.min_ns,
                   times.max_ns, times.mean_ns(), ratio(times.total_ns, covered_ns)},
         .depth = depth});
  };
  for (const auto* outer : by_first_completion(events, &analysis::OutermostCalls::times)) {
    add_row(outer->first, outer->second.times, 0);
    if (options.detail == analysis::EventDetail::kOutermost) continue;
    // The outermost one may have run in another module, or be unfinished.
    const size_t depth = outer->second.times.calls != 0 ? 1 : 0;
    for (const auto* inner : by_first_completion(outer->second.nested, std::identity())) {
      add_row(inner->first, inner->second, depth);
    }
  }
  if (!options.sort.empty()) table.sort_by(options.sort);
  return table;
}

}  // namespace

void show_events(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::EventStats>();
  report.table = events_table("", stats.all, results.options);
  for (const auto& [module, events] : stats.by_module) {
    report.excerpts.push_back(events_table("Module " + module, events, results.options));
  }
  for (const auto& [thread, events] : stats.by_thread) {
    report.excerpts.push_back(events_table(
        fmt::format("Thread {} of {}", thread.first, thread.second), events, results.options));
  }
  std::ranges::sort(report.excerpts, {}, &Table::title);
  if (stats.all.empty()) report.warnings.emplace_back("No operator was recorded.");
}

}  // namespace opscope::views
