#include "analysis/time_estimator.h"

#include "analysis/statistics.h"

namespace opscope::analysis {
namespace {

constexpr double kTimeSliceNs = 4e6;

}  // namespace

MedianTime median_time(const TimeSeries& series) {
  constexpr double kMedianInefficiency = 1.25;
  const auto count = static_cast<double>(series.ns.size());
  const auto middle_ns = median(series.ns);
  return {middle_ns, kMedianInefficiency * spread(series.ns, middle_ns) / std::sqrt(count),
          series.recorder_ns / count};
}

TimeEstimator::TimeEstimator(std::span<const Event> steps, double queued_share) {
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
    waited_share_ += ratio(share, steps.size());
  }
  waited_share_ = std::max(waited_share_, queued_share);
  if (5 * preempted_steps > 2 * steps.size()) {
    preempted_share_ = ratio(preempted_ns, preempted_ns + running_ns_);
  }
}

MedianTime TimeEstimator::typical(const TimeSeries& series, Statistic statistic) const {
  MedianTime time = estimate(series, statistic);
  if (std::ranges::all_of(series.paging_ns, std::logical_not())) return time;
  TimeSeries unpaged{series.ns, {}};
  for (size_t i = 0; i < unpaged.ns.size(); ++i) unpaged.ns[i] -= series.paging_ns[i];
  time.paging_ns = time.median_ns - estimate(unpaged, statistic).median_ns;
  return time;
}

MedianTime TimeEstimator::estimate(const TimeSeries& series, Statistic statistic) const {
  if (statistic == Statistic::kFastest) return fastest(series);
  return statistic == Statistic::kMean && preempted_share_ != 0 ? running_mean(series)
                                                                : median_time(series);
}

// The scheduler takes the core for milliseconds at a time, and from whichever module runs. Only on
// average does each lose its share of the step's loss.
MedianTime TimeEstimator::running_mean(const TimeSeries& series) const {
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

// Threads that share an operator spin while one of them waits for a core, so a step loses more than
// any one was preempted for. But only what is longer than a time slice must wait in every step.
MedianTime TimeEstimator::fastest(const TimeSeries& series) const {
  constexpr double kShare = 0.05;
  std::vector<double> ascending = series.ns;
  std::erase(ascending, 0.0);  // As in a median, a part counts if it is in most of the steps.
  if (2 * ascending.size() <= series.ns.size()) return {};
  std::ranges::sort(ascending);
  const auto count = static_cast<double>(ascending.size());
  const auto running_ns = [&](double share) {
    const double ns = ascending[nearest_rank(ascending.size(), std::clamp(share, 0.0, 1.0))];
    return ns - waited_share_ * std::max(0.0, ns - kTimeSliceNs);
  };
  // A slower step may have waited, so only the faster ones tell how much the time itself varies.
  const double error = std::sqrt(kShare * (1 - kShare) / count);
  return {running_ns(kShare), running_ns(kShare) - running_ns(kShare - error),
          series.recorder_ns / count};
}

}  // namespace opscope::analysis
