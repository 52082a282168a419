#include "record/cost_ratios.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "machine/cache.h"
#include "record/clock.h"

namespace opscope::record {
namespace {

constexpr double kMostFactor = 8;  // Between a ratio and its default, either way.
// How far a factor is expected to be from 1. It stays there if the workloads say little about it.
constexpr double kFactorDeviation = 0.4;
// How far the best estimate is expected to be off: a share of the step, and one of what was added.
constexpr double kStepDeviation = 0.005;
constexpr double kAddedDeviation = 0.1;
constexpr double kMostStandardError = 0.02;
constexpr int kPasses = 1000;

/// In shares of the step that nothing records.
struct Case {
  double added = 0;
  double standard_error = 0;
  ByCost estimate = {};  // By the default ratios.

  [[nodiscard]] double error(const ByCost& factors) const {
    return added - std::inner_product(estimate.begin(), estimate.end(), factors.begin(), 0.0);
  }
};

double median_over(const std::vector<CalibrationRound>& rounds, auto value_of) {
  std::vector<double> values(rounds.size());
  std::ranges::transform(rounds, values.begin(), value_of);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Case summarise(const std::vector<CalibrationRound>& rounds) {
  constexpr double kErrorPerDeviation = 1.86;  // Of the median of normal values.
  const auto added = [](const CalibrationRound& it) { return it.recorded_ns / it.bare_ns - 1; };
  Case summary{median_over(rounds, added)};
  const double deviation =
      median_over(rounds, [&](const auto& it) { return std::abs(added(it) - summary.added); });
  summary.standard_error = kErrorPerDeviation * deviation / std::sqrt(rounds.size());
  for (size_t cost = 0; cost < format::kCosts; ++cost) {
    const auto timed = [=](const auto& it) { return it.timed_ns.at(cost) / it.bare_ns; };
    summary.estimate.at(cost) = kDefaultCostRatios.at(cost) * median_over(rounds, timed);
  }
  return summary;
}

double root_mean_square(const std::vector<Case>& cases, auto value_of) {
  double sum = 0;
  for (const Case& it : cases) sum += std::pow(value_of(it), 2);
  return std::sqrt(sum / static_cast<double>(cases.size()));
}

/// Weighted least squares within the bounds, by one factor at a time.
ByCost fit_factors(const std::vector<Case>& cases, ByCost factors) {
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t cost = 0; cost < factors.size(); ++cost) {
      double& factor = factors.at(cost);
      double curvature = 1 / (kFactorDeviation * kFactorDeviation);
      double slope = curvature * (1 - factor);
      for (const Case& it : cases) {
        const double deviation = kStepDeviation + kAddedDeviation * std::abs(it.added);
        const double weighted = it.estimate.at(cost) / (deviation * deviation);
        curvature += weighted * it.estimate.at(cost);
        slope += weighted * it.error(factors);
      }
      factor = std::clamp(factor + slope / curvature, 1 / kMostFactor, kMostFactor);
    }
  }
  return factors;
}

}  // namespace

std::optional<Calibration> fit_cost_ratios(
    const std::vector<std::vector<CalibrationRound>>& cases) {
  std::vector<Case> summaries;
  for (const auto& rounds : cases) {
    if (!rounds.empty()) summaries.push_back(summarise(rounds));
  }
  const double noise = root_mean_square(summaries, [](auto& it) { return it.standard_error; });
  if (!std::islessequal(noise, kMostStandardError)) return std::nullopt;

  ByCost ones;
  ones.fill(1);
  ByCost factors = fit_factors(summaries, ones);
  Calibration found{
      .default_error = root_mean_square(summaries, [&](auto& it) { return it.error(ones); }),
      .error = root_mean_square(summaries, [&](auto& it) { return it.error(factors); })};
  // A workload with call sites would have to be compiled. They are the same kind of code.
  factors[static_cast<size_t>(format::Cost::kCallSite)] =
      factors[static_cast<size_t>(format::Cost::kModule)];
  std::ranges::transform(factors, kDefaultCostRatios, found.ratios.begin(), std::multiplies());
  return found;
}

std::string cost_ratios_file_name(const std::string& build) {
  const bool has_tsc = Clock::get().kind == format::ClockKind::kTsc;
  return machine::name_for_this_processor("costs-" + build + (has_tsc ? "-tsc" : "-monotonic"));
}

// As whole thousandths, which no locale spells with a comma.
bool write_cost_ratios(const std::filesystem::path& file, const ByCost& ratios) {
  std::ofstream out(file);
  for (const double ratio : ratios) out << std::to_string(std::lround(1000 * ratio)) << ' ';
  return static_cast<bool>(out << "thousandths" << std::flush);
}

ByCost read_cost_ratios(const std::filesystem::path& file) {
  std::ifstream in(file);
  ByCost ratios = {};
  for (size_t cost = 0; cost < ratios.size(); ++cost) {
    int thousandths = 0;
    in >> thousandths;
    ratios.at(cost) = thousandths / 1000.0;
    if (thousandths <= 0 || ratios.at(cost) > 2 * kMostFactor * kDefaultCostRatios.at(cost)) {
      return kDefaultCostRatios;
    }
  }
  std::string unit;  // A file that another process is still writing lacks it.
  return in >> unit && unit == "thousandths" ? ratios : kDefaultCostRatios;
}

}  // namespace opscope::record
