// Live bytes over time, thinned to what a chart can show without losing a peak.
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

struct MemoryBucket {
  int64_t index = 0;
  int64_t highest_bytes = 0;
  int64_t last_bytes = 0;

  void serialize(auto& archive) { archive(index, highest_bytes, last_bytes); }
};

struct MemoryCurve {
  std::string process;  // Its title.
  int32_t device = kCpu;
  int64_t start_ns = 0;
  int64_t bucket_ns = 1;
  int64_t peak_bytes = 0;
  std::vector<MemoryBucket> buckets;  // Those that saw a change.

  void serialize(auto& archive) {
    archive(process, device, start_ns, bucket_ns, peak_bytes, buckets);
  }
};

struct MemoryCurves {
  std::vector<MemoryCurve> highest;  // A few, the highest peak first.
  uint64_t count = 0;                // With the others.

  void merge(MemoryCurves&& later);
  void serialize(auto& archive) { archive(highest, count); }
};

std::unique_ptr<Analysis> make_analysis(MemoryCurves& result, const ReportOptions& options);

}  // namespace opscope::analysis
