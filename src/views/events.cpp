#include "views/events.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "model/module_tree.h"
#include "views/overview.h"
#include "views/units.h"

namespace opscope::views {
namespace {

template <class Map, class Times>
auto by_first_completion(const Map& map, Times times_of) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(map.size());
  for (const auto& entry : map) entries.push_back(&entry);
  std::stable_sort(entries.begin(), entries.end(), [&](const auto* a, const auto* b) {
    return times_of(a->second).first_end_ns < times_of(b->second).first_end_ns;
  });
  return entries;
}

}  // namespace

void EventsView::on_span(const opscope::Event& span) {
  if (!span.is_call()) return;
  const bool by_module = query_.detail == EventDetail::kNestedByModule;
  calls_[{query_.by_thread ? span.thread : 0, by_module ? span.context : kOutside, span.outermost,
          span.id}]
      .add_span(span);
}

void EventsView::on_work(const opscope::Event& work) {
  if (!work.has_launch || work.work.innermost == 0) return;
  const opscope::Event& from = work;
  const uint32_t thread = query_.by_thread ? from.thread : 0;
  const auto context = query_.detail == EventDetail::kNestedByModule ? from.context : kOutside;
  // Like its total, an outermost operator's device time includes that of those inside it.
  calls_[{thread, context, 0, from.outermost}].device_ns += work.duration_ns();
  if (from.work.innermost == from.outermost) return;
  calls_[{thread, context, from.outermost, from.work.innermost}].device_ns += work.duration_ns();
}

void EventsView::end_process(const Process& process) {
  const ModuleTree tree(process);
  for (const auto& [key, times] : std::exchange(calls_, {})) {
    const auto [thread, context, outermost, name] = key;
    std::vector<Events*> tables = {&all_};
    if (query_.by_thread) {
      tables.push_back(&by_thread_[fmt::format("Thread {} of {}", thread, describe(process))]);
    }
    if (context != kOutside) {
      tables.push_back(&by_module_["Module " + tree.label(tree.node_of(context))]);
    }
    for (Events* events : tables) {
      Event& event = (*events)[process.names[outermost != 0 ? outermost : name]];
      (outermost != 0 ? event.nested[process.names[name]] : event.times).add(times);
    }
  }
}

Table EventsView::make_table(std::string title, const Events& events) const {
  Table table{std::move(title),
              {{"name", "Event"},
               {"calls", "Calls", Unit::kCount},
               {"total_ns", "Total", Unit::kNs},
               {"cpu_ns", query_.with_devices ? "CPU Time" : "", Unit::kNs},
               {"device_ns", query_.with_devices ? "GPU Time" : "", Unit::kNs},
               {"min_ns", "Min", Unit::kNs},
               {"max_ns", "Max", Unit::kNs},
               {"ave_ns", "Ave", Unit::kNs},
               {"ratio", "Ratio", Unit::kShare}}};
  int64_t covered_ns = 0;
  for (const auto& [name, event] : events) {
    covered_ns += event.times.self_ns;
    for (const auto& entry : event.nested) covered_ns += entry.second.self_ns;
  }
  const auto add_row = [&](const std::string& name, const CallTimes& times, size_t depth) {
    if (times.calls == 0) return;
    table.rows.push_back(
        {{name, times.calls, times.total_ns, times.total_ns, times.device_ns, times.min_ns,
          times.max_ns, times.total_ns / static_cast<int64_t>(times.calls),
          ratio(times.total_ns, covered_ns)},
         {},
         depth});
  };
  for (const auto* outer : by_first_completion(events, [](const Event& it) { return it.times; })) {
    // The outermost one may have run in another module, or be unfinished.
    const bool has_row = outer->second.times.calls != 0;
    add_row(outer->first, outer->second.times, 0);
    if (query_.detail == EventDetail::kOutermost) continue;
    for (const auto* inner : by_first_completion(outer->second.nested, std::identity())) {
      add_row(inner->first, inner->second, has_row ? 1 : 0);
    }
  }
  if (!query_.sort.empty()) table.sort_by(query_.sort);
  return table;
}

void EventsView::finish(const Totals& /*totals*/, Report& report) {
  report.table = make_table("", all_);
  for (const auto* tables : {&by_module_, &by_thread_}) {
    for (const auto& [title, events] : *tables)
      report.excerpts.push_back(make_table(title, events));
  }
  if (all_.empty()) report.warnings.emplace_back("No operator was recorded.");
}

}  // namespace opscope::views
