// What do the steps of a recording spend on page faults, and how much of a change in that is
// chance?
#pragma once

#include <span>

#include "model/event.h"

namespace opscope::analysis {

struct StepPaging {
  struct Part {
    double median_ns = 0;
    double range_ns = 0;  // Of the steps, without a tail at each end.

    void serialize(auto& archive) { archive(median_ns, range_ns); }
  };

  double fault_ns = 0;  // Of one, as the recording has timed it.
  double faults = 0;    // The median.
  Part trimming;        // Of the pages that malloc gives back and takes again.
  Part elsewhere;       // Of a heap that leaks, or of a large tensor, which malloc maps by itself.

  static StepPaging of(std::span<const Event> steps, double fault_ns);
  void add_weighted(const StepPaging& one, double weight);
  void serialize(auto& archive) { archive(fault_ns, faults, trimming, elsewhere); }
};

/// Compares two recordings at one time for a fault, since each has timed it only briefly.
class PagingComparison {
 public:
  PagingComparison(const StepPaging& before, const StepPaging& after, bool is_same_program);

  /// A step's change is the code's only as far as it is more than the steps of both recordings
  /// differ by. malloc trims the heap as its blocks happen to lie, and one run of a program may
  /// never do so while the next always does. So trimming counts only if the program has changed.
  [[nodiscard]] double by_code_ns() const { return by_code_ns_; }
  /// How much of the change in the paging of a step or a part of one may be chance.
  [[nodiscard]] double by_chance_ns(double before_ns, double after_ns) const;
  /// Both times, had a fault taken as long in each recording.
  [[nodiscard]] std::pair<double, double> at_one_speed(double before_ns, double after_ns) const {
    return {before_ns * before_scale_, after_ns * after_scale_};
  }

 private:
  [[nodiscard]] double change_of(double before_ns, double after_ns) const {
    return after_ns * after_scale_ - before_ns * before_scale_;
  }

  double before_scale_;
  double after_scale_;
  double by_code_ns_ = 0;
};

}  // namespace opscope::analysis
