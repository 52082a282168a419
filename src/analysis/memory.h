// Who holds the memory at its peak, and does it leak?
#pragma once

#include "analysis/analysis.h"
#include "analysis/packed_vector.h"
#include "analysis/region.h"

namespace opscope::analysis {

struct StepMemory {
  uint64_t step = 0;
  int64_t peak_bytes = 0;
  int64_t end_bytes = 0;

  void serialize(auto& archive) { archive(step, peak_bytes, end_bytes); }
};

/// Live bytes that are never given back.
struct MemoryLeak {
  int64_t bytes = 0;
  double bytes_per_step = 0;
  std::optional<CodeRegion> allocator = {};  // Of most of it.

  void serialize(auto& archive) { archive(bytes, bytes_per_step, allocator); }
};

/// One device of one process.
struct DeviceMemory {
  std::string process;  // Its title.
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  bool takes_steps = false;
  int32_t device = kCpu;
  int64_t peak_bytes = 0;
  std::map<CodeRegion, int64_t> live_at_peak = {};  // By what allocated it.
  PackedVector<StepMemory> steps = {};              // None with StepRows::kSlow.
  std::optional<MemoryLeak> leak = {};
  std::optional<std::pair<uint64_t, uint64_t>> marked_steps = {};

  void serialize(auto& archive) {
    archive(process, pid, rank, takes_steps, device, peak_bytes, live_at_peak, steps, leak,
            marked_steps);
  }
};

struct MemoryStats {
  std::vector<DeviceMemory> devices;

  [[nodiscard]] bool has_several_processes() const {
    return std::ranges::any_of(devices, [this](auto& it) { return it.pid != devices[0].pid; });
  }

  void merge(MemoryStats&& later) { append(devices, later.devices); }
  void serialize(auto& archive) { archive(devices); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(MemoryStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
