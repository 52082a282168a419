// Robust statistics of a few hundred samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace opscope::analysis {

/// Zero when the whole is.
template <class Part, class Whole>
double ratio(Part part, Whole whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// Where a quantile lies among `count` sorted samples.
inline ptrdiff_t nearest_rank(size_t count, double share) {
  return std::lround(share * static_cast<double>(count - 1));
}

/// Of an even number of samples, the median is the lower one.
inline constexpr double kMedianShare = 0.5 - 1e-9;

/// Takes a fifth of the time of sorting. Then quantile() holds for the median, 0.95, 0.99 and 1.
inline void order_for_usual_quantiles(std::vector<int64_t>& samples) {
  auto first = samples.begin();
  for (const double share : {kMedianShare, 0.95, 0.99, 1.0}) {
    const auto at = samples.begin() + (samples.empty() ? 0 : nearest_rank(samples.size(), share));
    if (at < first || at == samples.end()) continue;
    std::nth_element(first, at, samples.end());
    first = at + 1;
  }
}

/// Zero if there are no samples.
inline int64_t quantile(const std::vector<int64_t>& ascending, double share) {
  return ascending.empty() ? 0 : ascending[nearest_rank(ascending.size(), share)];
}

/// Zero if there are no samples.
template <class Number>
Number median(std::vector<Number> samples) {
  if (samples.empty()) return 0;
  const auto at = samples.begin() + nearest_rank(samples.size(), kMedianShare);
  std::nth_element(samples.begin(), at, samples.end());
  return *at;
}

/// The standard deviation as the median absolute deviation estimates it, so outliers do not count.
/// `middle` is their median.
template <class Number>
double spread(std::vector<Number> samples, Number middle) {
  for (Number& sample : samples) sample = std::abs(sample - middle);
  return 1.4826 * static_cast<double>(median(std::move(samples)));
}

}  // namespace opscope::analysis
