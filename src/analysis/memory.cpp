#include "analysis/memory.h"

#include <utility>

#include "analysis/troughs.h"

namespace opscope::analysis {
namespace {

constexpr size_t kStepsBeforeLeak = 2;  // Gradients and the optimizer's state appear in these.
constexpr double kSmallestLeakBytes = 64 << 10;

// A region's index is its RegionKind, or for a module its context plus this.
constexpr auto kContextOffset = static_cast<size_t>(RegionKind::kOutside);

size_t region_index(const Event& change) {
  if (change.memory.predates) return static_cast<size_t>(RegionKind::kBeforeRecording);
  if (change.context != kOutside) return kContextOffset + change.context;
  return static_cast<size_t>(region_kind(change.activity));
}

CodeRegion region_at(size_t index, const ModuleTree& tree) {
  if (index <= kContextOffset) return {static_cast<RegionKind>(index)};
  return CodeRegion::of(tree, tree.node_of(static_cast<ContextIndex>(index - kContextOffset)));
}

/// What the concurrent requests that have not ended have allocated and not freed.
class InFlightBytes {
 public:
  void add(const Event& change) {
    const bool has_number = change.step >= first_open_ && change.memory.reported;
    if (!has_number && change.context == kOutside) return;
    int64_t& bytes = has_number ? by_request_[change.step] : grown_to(by_context_, change.context);
    const int64_t added = std::max(change.memory.bytes, -bytes);
    bytes += added;
    total_ += added;
  }

  void end_request(const Event& step) {
    first_open_ = step.step + 1;
    if (const auto ended = by_request_.extract(step.step)) total_ -= ended.mapped();
  }

  [[nodiscard]] int64_t total() const { return total_; }

 private:
  std::map<uint64_t, int64_t> by_request_;
  // A request that the records end in has no number, and shows only by its modules.
  std::vector<int64_t> by_context_;
  uint64_t first_open_ = 0;
  int64_t total_ = 0;
};

/// Follows one device. Finding who held what at the peak costs a constant time for each change.
class DeviceMemoryTracker {
 public:
  void add(const Process& process, const Event& change) {
    if (change.memory.reported) update_peak();
    if (process.has_concurrent_steps) in_flight_.add(change);
    RegionBytes& region = grown_to(regions_, region_index(change));
    if (std::exchange(region.peak, peaks_) != peaks_) region.at_peak = region.live;
    region.live += change.memory.bytes;
    live_bytes_ = change.memory.live_bytes;
    if (change.memory.reported) update_peak();
  }

  void end_step(const Event& step, bool keeps_row) {
    update_peak();
    if (step.step_info.is_request) in_flight_.end_request(step);
    const int64_t step_peak_bytes = std::exchange(step_peak_bytes_, 0);
    const int64_t step_trough_bytes = std::exchange(step_trough_bytes_, INT64_MAX);
    if (!step.step_info.complete) return;
    if (keeps_row) steps_.push_back({step.step, step_peak_bytes, live_bytes_});
    if (++step_count_ == kStepsBeforeLeak) early_ = regions_;
    // A key-value cache grows for as long as a generation lasts.
    if (step_count_ <= kStepsBeforeLeak || step.id == kDecode) return;
    troughs_.add(step.step, step_trough_bytes);
    late_ = regions_;
  }

  void finish(const ModuleTree& tree, DeviceMemory& memory) {
    memory.peak_bytes = peak_bytes_;
    for (size_t i = 0; i < regions_.size(); ++i) {
      const int64_t bytes = regions_[i].peak == peaks_ ? regions_[i].at_peak : regions_[i].live;
      if (bytes != 0) memory.live_at_peak[region_at(i, tree)] += bytes;
    }
    if (!memory.takes_steps) return;
    memory.steps = std::move(steps_);
    memory.leak = find_leak(tree);
  }

 private:
  struct RegionBytes {
    int64_t live = 0;
    int64_t at_peak = 0;  // Valid if `peak` is the current one; if not, `live` is.
    uint64_t peak = 0;
  };

  void update_peak() {
    step_peak_bytes_ = std::max(step_peak_bytes_, live_bytes_);
    step_trough_bytes_ = std::min(step_trough_bytes_, live_bytes_ - in_flight_.total());
    if (live_bytes_ <= peak_bytes_) return;
    peak_bytes_ = live_bytes_;
    ++peaks_;
  }

  std::optional<MemoryLeak> find_leak(const ModuleTree& tree) {
    const double bytes_per_step = troughs_.rise_per_step().value_or(0);
    const double bytes = bytes_per_step * static_cast<double>(step_count_ - kStepsBeforeLeak);
    if (bytes < kSmallestLeakBytes) return std::nullopt;
    MemoryLeak leak{std::min(peak_bytes_, static_cast<int64_t>(bytes)), bytes_per_step};
    int64_t most_growth = 0;
    for (size_t i = 0; i < late_.size(); ++i) {
      const int64_t growth = late_[i].live - grown_to(early_, i).live;
      if (growth > most_growth) leak.allocator = region_at(i, tree);
      most_growth = std::max(most_growth, growth);
    }
    return leak;
  }

  std::vector<RegionBytes> regions_;
  int64_t live_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  int64_t step_peak_bytes_ = 0;
  int64_t step_trough_bytes_ = INT64_MAX;
  uint64_t peaks_ = 0;
  PackedVector<StepMemory> steps_;
  size_t step_count_ = 0;
  Troughs troughs_;
  InFlightBytes in_flight_;  // They are in no trough.
  // At the ends of an early step and of the latest.
  std::vector<RegionBytes> early_;
  std::vector<RegionBytes> late_;
};

class MemoryAnalysis : public AnalysisOf<MemoryAnalysis, MemoryStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_memory(const Event& change) { devices_[change.memory.device].add(process(), change); }

  void on_step(const Event& step) {
    for (auto& entry : devices_) entry.second.end_step(step, options_.step_rows != StepRows::kSlow);
  }

  void finish(const ModuleTree& tree) override {
    for (auto& [device, tracker] : devices_) {
      DeviceMemory memory{process().title(), process().pid, process().rank, process().takes_steps(),
                          device};
      memory.marked_steps = process().marked_steps;
      tracker.finish(tree, memory);
      if (memory.peak_bytes != 0) result_.devices.push_back(std::move(memory));
    }
  }

 private:
  std::map<int32_t, DeviceMemoryTracker, std::greater<>> devices_;  // Accelerators first.
};

}  // namespace

void MemoryStats::finalize(const ReportOptions& /*options*/) {
  std::map<int32_t, std::vector<DeviceMemory>, std::greater<>> by_device;
  if (std::ranges::none_of(devices, [](auto& it) { return it.marked_steps.has_value(); })) return;
  for (DeviceMemory& it : std::exchange(devices, {})) by_device[it.device].push_back(std::move(it));
  for (auto& [device, windows] : by_device) {
    join_windows(
        windows,
        [](const DeviceMemory& it) {
          return ProcessWindow{static_cast<uint32_t>(it.pid), it.rank, it.marked_steps};
        },
        [](DeviceMemory& memory, DeviceMemory& later) {
          if (later.peak_bytes > memory.peak_bytes) memory.live_at_peak.swap(later.live_at_peak);
          memory.peak_bytes = std::max(memory.peak_bytes, later.peak_bytes);
          memory.steps.append(later.steps);
          if (later.leak) memory.leak = later.leak;
        });
    append(devices, windows);
  }
}

std::unique_ptr<Analysis> make_analysis(MemoryStats& result, const ReportOptions& options) {
  return std::make_unique<MemoryAnalysis>(result, options);
}

}  // namespace opscope::analysis
