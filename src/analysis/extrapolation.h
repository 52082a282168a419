// With a budget, a sample of the steps has modules and operators. This scales them to all steps.
#pragma once

#include <cmath>

#include "analysis/analysis.h"
#include "analysis/statistics.h"

namespace opscope::analysis {

struct Extrapolation {
  double count_factor = 1;
  double time_factor = 1;

  [[nodiscard]] uint64_t count(uint64_t sampled) const {
    return std::llround(std::min(0x1p62, static_cast<double>(sampled) * count_factor));
  }
  [[nodiscard]] int64_t flops(int64_t sampled) const {
    const double all = static_cast<double>(sampled) * count_factor;
    return all < 0x1p63 ? static_cast<int64_t>(all) : INT64_MAX;
  }
  /// The recorder added its time only to the sample.
  [[nodiscard]] int64_t ns(int64_t sampled_ns, int64_t recorder_ns = 0) const {
    const auto net_ns = static_cast<double>(std::max<int64_t>(0, sampled_ns - recorder_ns));
    return sampled_ns + std::llround(std::min(0x1p56, net_ns * (time_factor - 1)));
  }
  [[nodiscard]] int64_t device_ns(int64_t sampled_ns) const { return flops(sampled_ns); }
};

/// The time of forward and backward is known in every step, so the sample need only divide it.
class SampleSize {
 public:
  void on_slice(const Event& slice) {
    if (slice.coverage == Coverage::kOwnStep) return;
    Sums& sums = of(slice);
    const bool is_pass =
        slice.activity == Activity::kForward || slice.activity == Activity::kBackward;
    (is_pass ? sums.passes_ns : sums.other_ns) += slice.duration_ns() - slice.recorder.total_ns;
  }
  void on_step(const Event& step) {
    if (step.coverage != Coverage::kOwnStep && step.step_info.complete) ++of(step).steps;
  }

  /// Nothing is scaled if there is no sample.
  [[nodiscard]] Extrapolation extrapolation(const Process& process) const {
    const double by_steps = 1 + ratio(rest_.steps, sample_.steps);
    const double by_time = sample_.passes_ns > 0   ? 1 + ratio(rest_.passes_ns, sample_.passes_ns)
                           : process.takes_steps() ? by_steps
                                                   : 1 + ratio(rest_.other_ns, sample_.other_ns);
    // The level may change within a request, and a worker's steps are not its own.
    const bool counts_steps = process.takes_steps() && !process.has_concurrent_steps;
    return {counts_steps ? by_steps : std::max(1.0, by_time), std::max(1.0, by_time)};
  }

 private:
  struct Sums {
    uint64_t steps = 0;
    int64_t passes_ns = 0;
    int64_t other_ns = 0;
  };

  Sums& of(const Event& event) { return event.coverage == Coverage::kSample ? sample_ : rest_; }

  Sums sample_;
  Sums rest_;
};

/// Runs one analysis on the steps that stand for themselves and another on the sample, whose result
/// has a member `extrapolate`.
template <class Inner, class Result>
class ExtrapolatingAnalysis : public Analysis {
 public:
  ExtrapolatingAnalysis(Result& result, const ReportOptions& options)
      : result_(result), own_(result, options), sample_(sampled_, options) {}

  void begin_process(const Process& process) override {
    Analysis::begin_process(process);
    own_.begin_process(process);
    sample_.begin_process(process);
  }

  void on_events(std::span<const Event> events) override {
    if (process().budget == 0) return own_.on_events(events);
    for (const Event& event : events) {
      if (event.kind == EventKind::kSlice) size_.on_slice(event);
      if (event.kind == EventKind::kStep) size_.on_step(event);
      if (event.coverage == Coverage::kPhasesOnly) continue;
      (event.coverage == Coverage::kSample ? sample_ : own_).on_events({&event, 1});
    }
  }

  void finish(const ModuleTree& tree) override {
    own_.finish(tree);
    if (process().budget == 0) return;
    sample_.finish(tree);
    sampled_.extrapolate(size_.extrapolation(process()));
    result_.merge(std::move(sampled_));
  }

  [[nodiscard]] bool needs_memory() const override { return own_.needs_memory(); }

 private:
  Result& result_;
  Result sampled_;
  Inner own_;
  Inner sample_;
  SampleSize size_;
};

}  // namespace opscope::analysis
