// Which calls make the CPU wait for the GPU, and how busy is the GPU? Step 0 is left out where
// there are others.
#pragma once

#include <compare>

#include "analysis/device_waits.h"
#include "analysis/statistics.h"

namespace opscope::analysis {

struct StallSite {
  std::string name;  // Of the outermost operator. These three may be empty.
  std::string module;
  std::string source;
  std::string runtime_call;
  WaitCause cause = WaitCause::kSynchronization;

  auto operator<=>(const StallSite&) const = default;
  void serialize(auto& archive) { archive(name, module, source, runtime_call, cause); }
};

struct StallTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;

  StallTimes& operator+=(const StallTimes& other) {
    calls += other.calls;
    total_ns += other.total_ns;
    return *this;
  }
  void serialize(auto& archive) { archive(calls, total_ns); }
};

/// Of the processes that had work on a device.
struct StallStats {
  int64_t wall_ns = 0;
  int64_t busy_ns = 0;  // Of each process's busiest device.
  int64_t wait_ns = 0;
  int64_t work_ns = 0;
  int64_t work_count = 0;
  std::map<StallSite, StallTimes> stalls;

  [[nodiscard]] double busy_share() const { return ratio(busy_ns, wall_ns); }
  [[nodiscard]] double wait_share() const { return std::min(1.0, ratio(wait_ns, wall_ns)); }
  [[nodiscard]] int64_t mean_work_ns() const { return work_ns / work_count; }

  void merge(StallStats&& later);
  void serialize(auto& archive) { archive(wall_ns, busy_ns, wait_ns, work_ns, work_count, stalls); }
};

std::unique_ptr<Analysis> make_analysis(StallStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
