// Finds the typical value of a time in a sample of steps, and how far the machine can have moved
// it.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "model/event.h"

namespace opscope::analysis {

/// What stands for the typical value of a time.
enum class Statistic : uint8_t {
  kMedian,
  kMean,     // Without the time for which the thread was preempted, if it often was.
  kFastest,  // A low quantile, for a part of a step that is short enough to escape preemption.
};
inline constexpr std::array kStatistics = {Statistic::kMedian, Statistic::kMean,
                                           Statistic::kFastest};

/// Of a time a step: its median, or the statistic that stands in for that.
struct MedianTime {
  double median_ns = 0;
  double error_ns = 0;     // The median's standard error.
  double recorder_ns = 0;  // What has been taken out of it.
  double paging_ns = 0;    // How much shorter it would be without paging.

  /// For another part of the same step.
  MedianTime& operator+=(const MedianTime& other) {
    median_ns += other.median_ns;
    error_ns = std::hypot(error_ns, other.error_ns);
    recorder_ns += other.recorder_ns;
    paging_ns += other.paging_ns;
    return *this;
  }
  void serialize(auto& archive) { archive(median_ns, error_ns, recorder_ns, paging_ns); }
};

/// One time in each step of a sample.
struct TimeSeries {
  std::vector<double> ns;
  std::vector<double> paging_ns;
  double recorder_ns = 0;  // Of them all.

  void add(const auto& cost) {
    ns.push_back(cost.ns);
    paging_ns.push_back(cost.paging_ns);
    recorder_ns += cost.recorder_ns;
  }
};

/// For a time that does not depend on what the kernel does to the thread.
MedianTime median_time(const TimeSeries& series);

class TimeEstimator {
 public:
  /// `steps` is not empty, and is in the order of every series. The process's thread that waited
  /// most for a core did so for `queued_share` of the time.
  TimeEstimator(std::span<const Event> steps, double queued_share);

  [[nodiscard]] double preempted_share() const { return preempted_share_; }
  [[nodiscard]] double waited_share() const { return waited_share_; }
  [[nodiscard]] MedianTime typical(const TimeSeries& series, Statistic statistic) const;

 private:
  [[nodiscard]] MedianTime estimate(const TimeSeries& series, Statistic statistic) const;
  [[nodiscard]] MedianTime running_mean(const TimeSeries& series) const;
  [[nodiscard]] MedianTime fastest(const TimeSeries& series) const;

  std::vector<double> running_shares_;  // By step.
  double running_ns_ = 0;
  double preempted_share_ = 0;
  double waited_share_ = 0;
};

}  // namespace opscope::analysis
