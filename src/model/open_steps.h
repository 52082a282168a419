// What is gathered about each step until its end comes.
#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "model/process.h"

namespace opscope {

/// As a rule one step is open. Of requests there are several, and an event between two of them has
/// the number of one that has ended.
template <class State>
class OpenSteps {
 public:
  State& of(const Process& process, uint64_t step) {
    return process.has_concurrent_steps && step >= first_open_ ? requests_[step] : current_;
  }

  State take(const Process& process, const Event& step) {
    State ended = std::exchange(current_, {});
    if (!process.has_concurrent_steps) return ended;
    if (step.step_info.is_request) first_open_ = std::max(first_open_, step.step + 1);
    auto request = requests_.extract(step.step);
    return request ? std::move(request.mapped()) : State();
  }

  /// The same without a copy, for a state that has a member `clear`.
  void finish(const Process& process, const Event& step, auto use) {
    if (process.has_concurrent_steps) {
      State ended = take(process, step);
      return use(ended);
    }
    use(current_);
    current_.clear();
  }

 private:
  State current_ = {};
  std::map<uint64_t, State> requests_;
  uint64_t first_open_ = 0;
};

/// The time that steps cover: their sum, or for requests from the first start to the last end.
class WallTime {
 public:
  void add(const Event& step) {
    sum_ns_ += step.duration_ns();
    start_ns_ = std::min(start_ns_, step.start_ns);
    end_ns_ = std::max(end_ns_, step.end_ns);
  }

  [[nodiscard]] int64_t total_ns(const Process& process) const {
    return process.has_concurrent_steps && sum_ns_ != 0 ? end_ns_ - start_ns_ : sum_ns_;
  }

 private:
  int64_t sum_ns_ = 0;
  int64_t start_ns_ = INT64_MAX;
  int64_t end_ns_ = INT64_MIN;
};

}  // namespace opscope
