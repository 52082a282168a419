#include "views/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

#include "events/recording.h"
#include "views/modules.h"
#include "views/ops.h"
#include "views/overview.h"
#include "views/processes.h"
#include "views/summary.h"

namespace opscope::views {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<View> (*make)(const Query&);
  bool filters_by_module = false;
};

template <class Type>
std::unique_ptr<View> make(const Query& query) {
  return std::make_unique<Type>(query);
}

constexpr std::array kViews = {
    Entry{"summary", make<SummaryView>},
    Entry{"modules", make<ModulesView>},
    Entry{"ops", make<OpsView>, true},
    Entry{"processes", make<ProcessesView>},
};

std::unique_ptr<View> make_view(const Query& query) {
  const auto* entry = std::find_if(kViews.begin(), kViews.end(),
                                   [&](const Entry& it) { return it.name == query.view; });
  if (entry == kViews.end()) {
    throw std::invalid_argument(fmt::format("unknown view '{}': choose from {}", query.view,
                                            fmt::join(view_names(), ", ")));
  }
  if (query.module && !entry->filters_by_module) {
    throw std::invalid_argument(
        fmt::format("the {} view cannot be limited to one module: use the ops view", query.view));
  }
  return entry->make(query);
}

}  // namespace

std::vector<std::string> view_names() {
  std::vector<std::string> names;
  names.reserve(kViews.size());
  for (const Entry& entry : kViews) names.emplace_back(entry.name);
  return names;
}

Report make_report(std::span<const std::filesystem::path> traces, const Query& query) {
  return run_view(traces, query, *make_view(query));
}

Report run_view(std::span<const std::filesystem::path> traces, const Query& query, View& view) {
  Report report;
  report.view = query.view;
  Overview overview(query, report);
  events::Broadcast observers;
  observers.add(overview);
  observers.add(view);
  const std::vector<std::string> unreadable =
      events::read_recording(traces, query.steps, observers);
  view.finish(overview.finish(unreadable), report);
  if (!query.sort.empty()) report.table.sort_by(query.sort);
  return report;
}

}  // namespace opscope::views
