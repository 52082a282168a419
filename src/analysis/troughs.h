// Tells a leak from memory that is used and given back, such as a key-value cache: only under a
// leak do the lowest points rise.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/statistics.h"

namespace opscope::analysis {

class Troughs {
 public:
  /// Takes the fewest bytes that were live in a step.
  void add(uint64_t step, int64_t bytes) {
    if (steps_++ % steps_per_trough_ == 0) {
      if (troughs_.size() == kMostTroughs) halve();
      troughs_.push_back({bytes, step});
    }
    troughs_.back() = std::min(troughs_.back(), {bytes, step});
  }

  /// Nothing unless each quarter of the run, or each third of a short one, stays above the last.
  [[nodiscard]] std::optional<double> rise_per_step() const {
    const size_t parts = std::min<size_t>(troughs_.size(), 4);
    if (parts < 3) return std::nullopt;
    std::vector<Trough> lowest;
    for (size_t i = 0; i < parts; ++i) {
      const size_t first = troughs_.size() * i / parts;
      const size_t end = troughs_.size() * (i + 1) / parts;
      lowest.push_back(std::ranges::min(std::span(troughs_).subspan(first, end - first)));
      if (i != 0 && lowest[i].first <= lowest[i - 1].first) return std::nullopt;
    }
    return ratio(lowest.back().first - lowest.front().first,
                 lowest.back().second - lowest.front().second);
  }

 private:
  using Trough = std::pair<int64_t, uint64_t>;  // Bytes, and the step.

  static constexpr size_t kMostTroughs = 128;

  void halve() {
    for (size_t i = 0; i < kMostTroughs / 2; ++i) {
      troughs_[i] = std::min(troughs_[2 * i], troughs_[2 * i + 1]);
    }
    troughs_.resize(kMostTroughs / 2);
    steps_per_trough_ *= 2;
  }

  std::vector<Trough> troughs_;
  uint64_t steps_ = 0;
  uint64_t steps_per_trough_ = 1;
};

}  // namespace opscope::analysis
