// Finds the typical value of a time in a sample of steps, and how far the machine can have moved
// it.
#pragma once

#include <span>
#include <vector>

#include "model/event.h"

namespace opscope::analysis {

/// Of a time a step. Where other programs often had the core, it is a mean without their time.
struct MedianTime {
  double median_ns = 0;
  double error_ns = 0;     // The median's standard error.
  double recorder_ns = 0;  // What has been taken out of it.
  double paging_ns = 0;    // How much shorter it would be without paging.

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
  /// `steps` is not empty, and is in the order of every series.
  explicit TimeEstimator(std::span<const Event> steps);

  [[nodiscard]] double preempted_share() const { return preempted_share_; }
  [[nodiscard]] MedianTime typical(const TimeSeries& series) const;

 private:
  [[nodiscard]] MedianTime estimate(const TimeSeries& series) const;

  std::vector<double> running_shares_;  // By step.
  double running_ns_ = 0;
  double preempted_share_ = 0;
};

}  // namespace opscope::analysis
