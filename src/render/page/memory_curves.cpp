#include "render/page/memory_curves.h"

#include <algorithm>
#include <utility>

#include "export/timeline.h"
#include "views/overview.h"

namespace opscope::render {
namespace {

constexpr int64_t kMostBuckets = 2000;
constexpr size_t kMostCurves = 6;

}  // namespace

void MemoryCurves::Curve::add(const Bucket& bucket) {
  if (buckets.empty() || bucket.index > buckets.back().index) {
    buckets.push_back(bucket);
  } else {
    buckets.back().highest = std::max(buckets.back().highest, bucket.highest);
    buckets.back().last = bucket.last;
  }
}

void MemoryCurves::on_memory(const Event& change) {
  if (!change.memory.reported) return;
  Curve& curve = by_device_[change.memory.device];
  if (curve.buckets.empty()) curve.start_ns = change.start_ns;
  const int64_t ns = change.start_ns - curve.start_ns;
  for (; ns / curve.bucket_ns >= kMostBuckets; curve.bucket_ns *= 2) {
    for (const Bucket& old : std::exchange(curve.buckets, {})) {
      curve.add({old.index / 2, old.highest, old.last});
    }
  }
  curve.add({ns / curve.bucket_ns, change.memory.live_bytes, change.memory.live_bytes});
  curve.peak_bytes = std::max(curve.peak_bytes, change.memory.live_bytes);
}

void MemoryCurves::end_process(const Process& process) {
  for (auto& [device, curve] : std::exchange(by_device_, {})) {
    curve.process = views::describe(process);
    curve.device = device;
    if (curve.peak_bytes > 0) curves_.push_back(std::move(curve));
  }
}

views::Fields MemoryCurves::finish() {
  std::ranges::stable_sort(curves_, std::greater(), &Curve::peak_bytes);
  views::List shown;
  for (const Curve& curve : curves_) {
    if (shown.size() == kMostCurves) break;
    views::List numbers;
    for (const Bucket& it : curve.buckets)
      numbers.insert(numbers.end(), {it.index, it.highest, it.last});
    shown.emplace_back(views::Fields{{"device", exporter::device_name(curve.device)},
                                     {"process", curve.process},
                                     {"peak_bytes", curve.peak_bytes},
                                     {"bucket_ns", curve.bucket_ns},
                                     {"buckets", std::move(numbers)}});
  }
  return {{"curves", std::move(shown)}, {"count", uint64_t{curves_.size()}}};
}

}  // namespace opscope::render
