// Did the job get the cores that it wanted?
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

/// Of one process in a stretch of its time.
struct CpuTimes {
  int64_t wall_ns = 0;
  int64_t measured_ns = 0;  // The part of that which the figures of the scheduler cover.
  int64_t cpu_ns = 0;
  int64_t queued_ns = 0;          // Of all its threads.
  int64_t longest_queued_ns = 0;  // Of whichever thread waited most at the time.
  int64_t preempted_ns = 0;       // Of the threads that end its steps.
  int64_t throttled_ns = 0;
  uint32_t cores = 0;  // Zero if Python was not sampled, and so only `preempted_ns` is known.
  uint32_t quota_millicores = 0;

  /// How long it was held up.
  [[nodiscard]] int64_t waited_ns() const {
    return std::min(
        wall_ns, std::max({longest_queued_ns, preempted_ns, throttled_ns / std::max(1U, cores)}));
  }
  void serialize(auto& archive) {
    archive(wall_ns, measured_ns, cpu_ns, queued_ns, longest_queued_ns, preempted_ns, throttled_ns,
            cores, quota_millicores);
  }
};

struct ProcessCpuUsage {
  std::string host;
  bool takes_steps = false;
  bool has_steps = false;  // Whole ones, after step 0.
  CpuTimes start_up;       // Step 0.
  CpuTimes later;

  void serialize(auto& archive) { archive(host, takes_steps, has_steps, start_up, later); }
};

struct CpuUsageStats {
  std::vector<ProcessCpuUsage> processes;

  void merge(CpuUsageStats&& later) { append(processes, later.processes); }
  void serialize(auto& archive) { archive(processes); }
};

std::unique_ptr<Analysis> make_analysis(CpuUsageStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
