// Where did an allocation fail or the kernel kill a process, and who held the memory then?
#pragma once

#include "analysis/analysis.h"
#include "analysis/times.h"

namespace opscope::analysis {

/// The last one of a process.
struct AllocationFailure {
  std::string process;  // Its title.
  std::string message;
  uint64_t step = 0;
  bool went_on = false;  // The process ended another step after it.
  Activity activity = Activity::kOther;
  std::string module = {};
  // Only if allocations were recorded.
  ActivityTimes live_bytes = {};  // By what allocated them.
  int64_t parameter_bytes = 0;    // Of the largest model.
  std::string holder = {};        // The module that had allocated the most of them.
  int64_t holder_bytes = 0;
  // Only of a process that ended abruptly while the kernel killed some for lack of memory.
  std::optional<int64_t> killed_unix_ns = {};
  bool was_idle_worker = false;
  std::string call = {};              // The outermost that it was in.
  int64_t last_allocation_bytes = 0;  // On the CPU.

  void serialize(auto& archive) {
    archive(process, message, step, went_on, activity, module, live_bytes.values(), parameter_bytes,
            holder, holder_bytes, killed_unix_ns, was_idle_worker, call, last_allocation_bytes);
  }
};

struct OutOfMemoryStats {
  std::vector<AllocationFailure> failures;

  void merge(OutOfMemoryStats&& later) { append(failures, later.failures); }
  void serialize(auto& archive) { archive(failures); }
};

std::unique_ptr<Analysis> make_analysis(OutOfMemoryStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
