// Robust statistics of a few hundred samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace opscope::views {

/// By the nearest rank, and zero if there are no samples.
template <class Number>
Number quantile(std::vector<Number> samples, double share) {
  if (samples.empty()) return 0;
  const auto at = samples.begin() + std::lround(share * static_cast<double>(samples.size() - 1));
  std::nth_element(samples.begin(), at, samples.end());
  return *at;
}

/// Of an even number of samples, the lower one.
template <class Number>
Number median(std::vector<Number> samples) {
  return quantile(std::move(samples), 0.5 - 1e-9);
}

/// The standard deviation as the median absolute deviation estimates it, so outliers do not count.
template <class Number>
double spread(std::vector<Number> samples) {
  const Number middle = median(samples);
  for (Number& sample : samples) sample = std::abs(sample - middle);
  return 1.4826 * static_cast<double>(median(std::move(samples)));
}

/// The element at `index`, which the vector grows to hold.
template <class Item>
Item& grown_to(std::vector<Item>& items, size_t index) {
  if (index >= items.size()) items.resize(index + 1);
  return items[index];
}

}  // namespace opscope::views
