#include "analysis/memory_curves.h"

#include <utility>

namespace opscope::analysis {
namespace {

constexpr int64_t kMostBuckets = 2000;
constexpr size_t kMostCurves = 6;

void add_bucket(std::vector<MemoryBucket>& buckets, const MemoryBucket& bucket) {
  if (buckets.empty() || bucket.index > buckets.back().index) {
    buckets.push_back(bucket);
  } else {
    buckets.back().highest_bytes = std::max(buckets.back().highest_bytes, bucket.highest_bytes);
    buckets.back().last_bytes = bucket.last_bytes;
  }
}

class MemoryCurveAnalysis : public AnalysisOf<MemoryCurveAnalysis, MemoryCurves> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_memory(const Event& change) {
    if (!change.memory.reported) return;
    MemoryCurve& curve = devices_[change.memory.device];
    if (curve.buckets.empty()) curve.start_ns = change.start_ns;
    const int64_t ns = change.start_ns - curve.start_ns;
    for (; ns / curve.bucket_ns >= kMostBuckets; curve.bucket_ns *= 2) {
      for (const MemoryBucket& old : std::exchange(curve.buckets, {})) {
        add_bucket(curve.buckets, {old.index / 2, old.highest_bytes, old.last_bytes});
      }
    }
    const int64_t bytes = change.memory.live_bytes;
    add_bucket(curve.buckets, {ns / curve.bucket_ns, bytes, bytes});
    curve.peak_bytes = std::max(curve.peak_bytes, bytes);
  }

  void finish(const ModuleTree& /*tree*/) override {
    for (auto& [device, curve] : devices_) {
      curve.process = process().title();
      curve.device = device;
      if (curve.peak_bytes > 0) result_.merge({{std::move(curve)}, 1});
    }
  }

 private:
  std::map<int32_t, MemoryCurve> devices_;
};

}  // namespace

void MemoryCurves::merge(MemoryCurves&& later) {
  count += later.count;
  append(highest, later.highest);
  std::ranges::stable_sort(highest, std::greater(), &MemoryCurve::peak_bytes);
  highest.resize(std::min(highest.size(), kMostCurves));
}

std::unique_ptr<Analysis> make_analysis(MemoryCurves& result, const ReportOptions& options) {
  return std::make_unique<MemoryCurveAnalysis>(result, options);
}

}  // namespace opscope::analysis
