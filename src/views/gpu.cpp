// How busy was each device, with what, and what was the CPU doing while it was idle?
#include <fmt/format.h>

#include "model/units.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

Fields gap_fields(const analysis::IdleGap& gap, int64_t origin_ns) {
  return {{"start_ns", gap.start_ns - origin_ns},
          {"duration_ns", gap.duration_ns},
          {"activity", std::string(activity_word(gap.activity))},
          {"module", gap.module},
          {"module_ns", gap.module_ns},
          {"operator", gap.call},
          {"operator_ns", gap.call_ns},
          {"next", gap.next_work},
          {"next_was_launched", gap.was_launched}};
}

std::string gap_sentence(const analysis::IdleGap& gap, int64_t origin_ns) {
  std::vector<std::string> places;
  if (gap.activity != Activity::kOther) {
    places.emplace_back(activity_word(gap.activity));
  } else if (std::max(gap.module_ns, gap.call_ns) < gap.duration_ns / 2) {
    places.emplace_back(gap.module || gap.call ? "other code mostly" : "no operator or module");
  }
  const auto add = [&](const std::string& place, int64_t ns) {
    places.push_back(fmt::format("{} ({})", place, format_share(ratio(ns, gap.duration_ns))));
  };
  if (gap.module) add("module " + *gap.module, gap.module_ns);
  if (gap.call) add(*gap.call, gap.call_ns);
  return fmt::format("Idle for {} at {}, with the CPU in {}.{}", format_ns(gap.duration_ns),
                     format_ns(gap.start_ns - origin_ns), fmt::join(places, ", "),
                     gap.was_launched ? " The next work had already been launched." : "");
}

Row device_row(const analysis::ProcessDevices& process, uint64_t device,
               const analysis::DeviceTimes& times) {
  const int64_t span_ns = times.busy.until_ns - times.start_ns;
  const int64_t busy_ns = times.busy.total_ns;
  const int64_t compute_ns = times.compute.total_ns;
  const int64_t comm_ns = times.communication.total_ns;
  List gaps;
  Row row;
  for (const analysis::IdleGap& gap : times.gaps) {
    gaps.emplace_back(gap_fields(gap, times.start_ns));
    row.details.push_back(gap_sentence(gap, times.start_ns));
  }
  row.cells =
      List({process.window.rank, device, times.events, span_ns, busy_ns, span_ns - busy_ns,
            compute_ns, comm_ns, compute_ns - times.kernels.total_ns + comm_ns,
            times.transfers.total_ns, ratio(busy_ns, span_ns), std::move(gaps), process.file});
  row.label = process.window.rank ? fmt::format("rank {}, device {}", *process.window.rank, device)
                                  : fmt::format("device {}", device);
  return row;
}

}  // namespace

void show_gpu(const Results& results, Report& report) {
  Table& table = report.table;
  table.columns = {{"rank", "", Unit::kCount},
                   {"device", "Device"},
                   {"events", "Events", Unit::kCount, 4},
                   {"span_ns", "Span", Unit::kNs, 2},
                   {"busy_ns", "Busy", Unit::kNs},
                   {"idle_ns", "Idle", Unit::kNs},
                   {"compute_ns", "Compute", Unit::kNs},
                   {"comm_ns", "Comm", Unit::kNs},
                   {"overlap_ns", "Overlap", Unit::kNs, 1},
                   {"copy_ns", "Copies", Unit::kNs, 3},
                   {"busy_share", "Use", Unit::kShare, 0, true},
                   {"gaps"},
                   {"file"}};
  const auto& processes = results.get<analysis::GpuStats>().processes;
  for (const analysis::ProcessDevices& process : processes) {
    const bool shares_rank = std::ranges::count(processes, process.window.rank,
                                                [](auto& it) { return it.window.rank; }) > 1;
    for (const auto& [device, times] : process.devices) {
      Row& row = table.rows.emplace_back(device_row(process, device, times));
      if (shares_rank) row.details.insert(row.details.begin(), "In " + process.file);
    }
  }
  if (table.rows.empty()) report.warnings.push_back(no_device_work(results.overview()));
}

}  // namespace opscope::views
