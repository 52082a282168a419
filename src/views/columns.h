// Columns and cells that several views share.
#pragma once

#include "analysis/overview.h"
#include "analysis/times.h"
#include "model/event.h"
#include "views/table.h"

namespace opscope::views {

inline constexpr std::array<const char*, kActivities> kActivityTitles = {
    "Data", "Forward", "Backward", "Optimizer", "GC", "Compile", "Other"};

inline Column activity_column(size_t activity, bool shown, int dispensable) {
  return {std::string(activity_word(static_cast<Activity>(activity))) + "_ns",
          shown ? kActivityTitles.at(activity) : "", Unit::kNs, dispensable};
}

inline NetTime net_time(const analysis::ReportOptions& options, int64_t ns, int64_t recorder_ns) {
  return {ns, options.net_ns(ns, recorder_ns)};
}

inline NetTime total_time(const analysis::ReportOptions& options,
                          const analysis::CallTimes& times) {
  return net_time(options, times.total_ns, times.total_recorder_ns);
}

inline NetTime self_time(const analysis::ReportOptions& options, const analysis::CallTimes& times) {
  return net_time(options, times.self_ns, times.self_recorder_ns);
}

/// People are shown it beside the times that hold it.
inline Column recorder_column(const analysis::Overview& overview,
                              const analysis::ReportOptions& options) {
  return {"recorder_ns", options.raw && !overview.is_imported ? "Recorder" : "", Unit::kNs, 2};
}

/// A wait that hid the recorder's time has none of it.
inline JsonValue recorder_cell(int64_t recorder_ns) { return std::max<int64_t>(0, recorder_ns); }

inline Column share_column() { return {"share", "Share", Unit::kShare, 0, true}; }

/// Where there is work on a device, people are shown the second as the share.
inline std::array<Column, 2> share_columns(bool on_device) {
  return {Column{"share", on_device ? "" : "Share", Unit::kShare, 0, !on_device},
          Column{"device_share", on_device ? "GPU share" : "", Unit::kShare, 0, on_device}};
}

inline Column module_column(const analysis::Overview& overview, std::string key = "module",
                            int dispensable = 0) {
  return {std::move(key), "Module", Unit::kText, dispensable, false, overview.is_imported};
}

/// People are shown them only if some row has FLOPs.
inline void add_flop_columns(Table& table, bool shown) {
  table.columns.push_back({"flops", shown ? "FLOPs" : "", Unit::kFlops, 5});
  table.columns.push_back({"flops_per_s", shown ? "Achieved" : "", Unit::kFlopRate, 3});
}

inline JsonValue flops_cell(int64_t flops) {
  return known_if(flops != 0 && flops != INT64_MAX, flops);
}

inline JsonValue flop_rate_cell(int64_t flops, int64_t ns) {
  if (flops_cell(flops).is_null() || ns == 0) return {};
  return static_cast<double>(flops) * 1e9 / static_cast<double>(ns);
}

/// Why a view of device work has no rows.
inline std::string no_device_work(const analysis::Overview& overview) {
  if (overview.has_devices) return "No work on a device was launched in these steps.";
  return overview.is_imported
             ? "This trace holds no work on a device. Profile with ProfilerActivity.CUDA to see it."
             : "This recording holds no work on a device.";
}

}  // namespace opscope::views
