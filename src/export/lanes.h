// Spreads the events of one track over lanes in which they nest, since viewers draw nothing else
// rightly. Asynchronous ranges, and kernels that overlap on a stream, need more than one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "export/event.h"

namespace opscope::exporter {

class Lanes {
 public:
  struct Place {
    size_t lane = 0;
    size_t depth = 0;
  };

  /// Takes events by start. Calls `close(lane, end_ns)` for those that have ended, innermost first.
  Place place(const Event& event, const auto& close) {
    for (size_t lane = 0;; ++lane) {
      if (lane == open_.size()) open_.emplace_back();
      close_until(lane, event.start_ns, close);
      std::vector<int64_t>& ends = open_[lane];
      if (ends.empty() || (!event.is_work() && event.end_ns() <= ends.back())) {
        ends.push_back(event.end_ns());
        return {lane, ends.size() - 1};
      }
    }
  }

  void close_all(const auto& close) {
    for (size_t lane = 0; lane < open_.size(); ++lane) close_until(lane, INT64_MAX, close);
  }

 private:
  void close_until(size_t lane, int64_t now_ns, const auto& close) {
    for (auto& ends = open_[lane]; !ends.empty() && ends.back() <= now_ns; ends.pop_back()) {
      close(lane, ends.back());
    }
  }

  std::vector<std::vector<int64_t>> open_;  // By lane: the ends, outermost first.
};

}  // namespace opscope::exporter
