// How busy was each device, with what, and what was the CPU doing while it was idle?
#pragma once

#include "analysis/analysis.h"
#include "analysis/idle_gaps.h"

namespace opscope::analysis {

struct DeviceTimes {
  uint64_t events = 0;
  int64_t start_ns = 0;
  BusyTime busy;
  BusyTime kernels;
  BusyTime compute;
  BusyTime communication;
  BusyTime transfers;
  std::vector<IdleGap> gaps;

  void serialize(auto& archive) {
    archive(events, start_ns, busy, kernels, compute, communication, transfers, gaps);
  }
};

struct ProcessDevices {
  ProcessWindow window;
  std::string file;
  std::map<uint32_t, DeviceTimes> devices;

  void serialize(auto& archive) { archive(window, file, devices); }
};

struct GpuStats {
  std::vector<ProcessDevices> processes;  // By rank, once it is finalized.

  void merge(GpuStats&& later) { append(processes, later.processes); }
  void serialize(auto& archive) { archive(processes); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(GpuStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
