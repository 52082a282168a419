// Which process of a job waited most for a core, and why?
#pragma once

#include "analysis/cpu_usage.h"

namespace opscope::analysis {

enum class ContentionCause : uint8_t { kUnknown, kQuota, kOwnThreads, kOtherProcesses };

struct Contention {
  double share = 0;  // Of that process's time. Zero if none waited long enough to tell.
  CpuTimes times = {};
  // Of all the job's processes on its host.
  double used_cores = 0;
  double wanted_cores = 0;
  uint64_t busy_processes = 0;

  static Contention of(const CpuUsageStats& stats);
  [[nodiscard]] ContentionCause cause() const;
};

}  // namespace opscope::analysis
