// The length of a union of intervals that arrive in the order of their ends.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

namespace opscope::analysis {

class CoveredTime {
 public:
  void add(int64_t start_ns, int64_t end_ns) {
    if (!recent_.empty() && recent_.back().end_ns == start_ns) [[likely]] {
      recent_.back().end_ns = end_ns;
      total_ns_ += end_ns - start_ns;
      return;
    }
    while (!recent_.empty() && recent_.back().end_ns >= start_ns) {
      start_ns = std::min(start_ns, recent_.back().start_ns);
      total_ns_ -= recent_.back().end_ns - recent_.back().start_ns;
      recent_.pop_back();
    }
    if (recent_.size() == kRemembered) {
      // Past the bound, the oldest pieces are packed into one of their total length.
      const int64_t length_ns = recent_.front().end_ns - recent_.front().start_ns;
      recent_.pop_front();
      recent_.front().start_ns -= length_ns;
    }
    recent_.push_back({start_ns, end_ns});
    total_ns_ += end_ns - start_ns;
  }

  [[nodiscard]] int64_t total_ns() const { return total_ns_; }

 private:
  struct Interval {
    int64_t start_ns;
    int64_t end_ns;
  };

  static constexpr size_t kRemembered = size_t{1} << 15U;

  std::deque<Interval> recent_;  // Disjoint, in order.
  int64_t total_ns_ = 0;
};

}  // namespace opscope::analysis
