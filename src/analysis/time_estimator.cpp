#include "analysis/time_estimator.h"

#include "analysis/statistics.h"

namespace opscope::analysis {

MedianTime median_time(const TimeSeries& series) {
  constexpr double kMedianInefficiency = 1.25;
  const auto count = static_cast<double>(series.ns.size());
  const auto middle_ns = median(series.ns);
  return {middle_ns, kMedianInefficiency * spread(series.ns, middle_ns) / std::sqrt(count),
          series.recorder_ns / count};
}

TimeEstimator::TimeEstimator(std::span<const Event> steps) {
  constexpr double kLeastPreemptedShare = 0.02;
  size_t preempted_steps = 0;
  double preempted_ns = 0;
  for (const Event& step : steps) {
    const auto ns = static_cast<double>(step.duration_ns());
    const double share = std::min(1.0, ratio(step.step_info.preempted_ns, ns));
    running_shares_.push_back(1 - share);
    preempted_steps += share > kLeastPreemptedShare ? 1 : 0;
    preempted_ns += share * ns;
    running_ns_ += (1 - share) * ns;
  }
  if (5 * preempted_steps > 2 * steps.size()) {
    preempted_share_ = ratio(preempted_ns, preempted_ns + running_ns_);
  }
}

MedianTime TimeEstimator::typical(const TimeSeries& series) const {
  MedianTime time = estimate(series);
  if (std::ranges::all_of(series.paging_ns, std::logical_not())) return time;
  TimeSeries unpaged{series.ns, {}};
  for (size_t i = 0; i < unpaged.ns.size(); ++i) unpaged.ns[i] -= series.paging_ns[i];
  time.paging_ns = time.median_ns - estimate(unpaged).median_ns;
  return time;
}

// The scheduler takes the core for milliseconds at a time, and from whichever module runs. Only on
// average does each lose its share of the step's loss.
MedianTime TimeEstimator::estimate(const TimeSeries& series) const {
  if (preempted_share_ == 0) return median_time(series);
  constexpr double kTimeSliceNs = 4e6;
  const auto count = static_cast<double>(series.ns.size());
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < series.ns.size(); ++i) {
    const double ns = series.ns[i] * running_shares_[i];
    sum += ns;
    squares += ns * ns;
  }
  const double mean = sum / count;
  const double rest = std::max(0.0, 1 - ratio(sum, running_ns_));
  const double variance =
      std::max(squares / count - mean * mean, mean * kTimeSliceNs * preempted_share_ * rest);
  return {mean, std::sqrt(variance / count), series.recorder_ns / count};
}

}  // namespace opscope::analysis
