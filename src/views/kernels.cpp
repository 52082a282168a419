// Which kernels took the devices' time, and which operator and module launched them?
#include <fmt/format.h>

#include "model/units.h"
#include "views/columns.h"
#include "views/origins.h"
#include "views/views.h"

namespace opscope::views {
namespace {

constexpr size_t kKernelRowsShown = 30;
constexpr size_t kKernelExcerptRows = 10;

/// Sums by one part of the key, or past its end by category, which is `what`.
void add_kernel_totals(const analysis::KernelStats& stats, size_t part, const std::string& what,
                       int64_t all_ns, bool is_imported, Report& report) {
  std::map<std::string, analysis::KernelTimes> sums;
  for (const auto& [key, times] : stats.times) {
    sums[part < key.size() ? key.at(part) : stats.families.at(key[0]).category] += times;
  }
  if (sums.size() == 1 && sums.contains("")) return;
  Table table{"By " + what,
              {{"name", "Name", Unit::kText, 0, false, is_imported && what == "module"},
               {"calls", "Calls", Unit::kCount},
               {"total_ns", "Total", Unit::kNs},
               share_column()}};
  for (const auto& [name, times] : sums) {
    table.rows.push_back({{name.empty() ? "(no " + what + ")" : name, times.calls, times.total_ns,
                           ratio(times.total_ns, all_ns)}});
  }
  table.sort_by("total");
  if (table.rows.size() > kKernelExcerptRows) {
    table.title += fmt::format(" (top {} of {})", kKernelExcerptRows, table.rows.size());
    table.rows.resize(kKernelExcerptRows);
  }
  report.excerpts.push_back(std::move(table));
}

Table kernels_table(const analysis::KernelStats& stats, const Column& module, int64_t all_ns,
                    const std::string& sort) {
  const bool has_modules =
      std::ranges::any_of(stats.times, [](auto& entry) { return !entry.first[2].empty(); });
  Table table{.columns = {{"name", "Kernel"},
                          {"kind"},
                          {"operator", "Operator", Unit::kText, 1},
                          has_modules ? module : Column{"module"},
                          {"calls", "Calls", Unit::kCount},
                          {"total_ns", "Total", Unit::kNs},
                          {"busy_ns", "Busy", Unit::kNs, 5},
                          {"mean_ns", "Mean", Unit::kNs, 4},
                          {"max_ns", "", Unit::kNs},
                          {"launch_delay_ns", "Delay", Unit::kNs, 2},
                          {"max_launch_delay_ns", "", Unit::kNs},
                          share_column(),
                          {"full_names"},
                          {"category"},
                          {"replayed_ns", "", Unit::kNs}}};
  add_origin_columns(table);
  for (const auto& [key, times] : stats.times) {
    const auto& [name, call, path] = key;
    const analysis::KernelFamily& family = stats.families.at(name);
    const std::string kind(family.communicates
                               ? "communication"
                               : kEventKindNames.at(static_cast<size_t>(family.kind)));
    const auto launched = static_cast<int64_t>(times.launched);
    table.rows.push_back(
        {{name, kind, known_if(!call.empty(), call), known_if(!path.empty(), path), times.calls,
          times.total_ns, times.busy_ns, times.total_ns / static_cast<int64_t>(times.calls),
          times.max_ns, launched == 0 ? JsonValue() : JsonValue(times.delay_ns / launched),
          known_if(launched != 0, times.max_delay_ns), ratio(times.total_ns, all_ns),
          List(family.full_names.begin(), family.full_names.end()), family.category,
          times.replayed_ns}});
    add_origin(times.origin, table.rows.back());
  }
  table.sort_by("total");
  if (!sort.empty()) table.sort_by(sort);  // Now, since it decides which rows people see.
  if (table.rows.size() <= kKernelRowsShown) return table;
  for (Row& row : std::span(table.rows).subspan(kKernelRowsShown)) row.is_routine = true;
  table.notes.push_back(fmt::format("These are {} of {} rows. JSON and CSV hold them all.",
                                    kKernelRowsShown, table.rows.size()));
  return table;
}

}  // namespace

void show_kernels(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::KernelStats>();
  analysis::KernelTimes all;
  for (const auto& entry : stats.times) all += entry.second;
  report.table = kernels_table(stats, module_column(results.overview(), "module", 3), all.total_ns,
                               results.options.sort);
  if (stats.times.empty()) {
    report.warnings.push_back(results.options.module && results.overview().has_devices
                                  ? "That module launched no work on a device in these steps."
                                  : no_device_work(results.overview()));
    return;
  }
  if (all.launched < all.calls) {
    report.warnings.push_back(fmt::format(
        "The trace does not hold the launch of {} of these {}, so they have no operator, module "
        "or delay.",
        all.calls - all.launched, count_of(all.calls, "call")));
  }
  for (size_t part = 0; const char* what : {"kernel", "operator", "module", "category"}) {
    add_kernel_totals(stats, part++, what, all.total_ns, results.overview().is_imported, report);
  }
}

}  // namespace opscope::views
