#include "record/cost_ratios.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "machine/cache.h"
#include "record/clock.h"

namespace opscope::record {
namespace {

constexpr double kMostFactor = 10;  // Between a ratio and its default, either way.
// How far a ratio is expected to be from its prior, as a share of that.
constexpr double kRatioDeviation = 0.5;
// How far the best estimate is expected to be off: a share of the step, and one of what was added.
constexpr double kStepDeviation = 0.002;
constexpr double kAddedDeviation = 0.1;
constexpr double kMostStandardError = 0.012;
constexpr int kPasses = 1000;

double within_bounds(double ratio, size_t cost) {
  const double by_default = kDefaultCostRatios.at(cost);
  return std::clamp(ratio, by_default / kMostFactor, by_default * kMostFactor);
}

/// In shares of the step that nothing records.
struct PhaseSummary {
  double added = 0;
  double standard_error = 0;
  ByCost timed = {};

  [[nodiscard]] double estimate(const ByCost& ratios) const {
    return std::inner_product(timed.begin(), timed.end(), ratios.begin(), 0.0);
  }
  [[nodiscard]] double error(const ByCost& ratios) const { return added - estimate(ratios); }
  /// Not by `added` itself, which would favour the phases that cost less than expected.
  [[nodiscard]] double weight(const ByCost& expected) const {
    return std::pow(kStepDeviation + kAddedDeviation * estimate(expected) + standard_error, -2);
  }
};

double median_over(const std::vector<CalibrationRound>& rounds, auto value_of) {
  std::vector<double> values(rounds.size());
  std::ranges::transform(rounds, values.begin(), value_of);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

PhaseSummary summarise(const CalibrationCase& of, size_t phase) {
  constexpr double kErrorPerDeviation = 1.86;  // Of the median of normal values.
  const auto share = [](const CalibrationRound& it, double ns) {
    return ns / std::reduce(it.bare_ns.begin(), it.bare_ns.end());
  };
  const auto added = [&](const CalibrationRound& it) {
    return share(it, it.recorded_ns.at(phase) - it.bare_ns.at(phase));
  };
  PhaseSummary summary{median_over(of.rounds, added)};
  const double deviation =
      median_over(of.rounds, [&](const auto& it) { return std::abs(added(it) - summary.added); });
  summary.standard_error = kErrorPerDeviation * deviation / std::sqrt(of.rounds.size());
  for (size_t cost = 0; cost < format::kCosts; ++cost) {
    const double earlier = phase == 0 ? 0 : of.events_so_far[phase - 1].at(cost);
    summary.timed.at(cost) =
        (of.events_so_far[phase].at(cost) - earlier) *
        median_over(of.rounds, [&](const auto& it) { return share(it, it.timed_ns.at(cost)); });
  }
  return summary;
}

double root_mean_square(const std::vector<PhaseSummary>& phases, auto value_of) {
  double sum = 0;
  for (const PhaseSummary& it : phases) sum += std::pow(value_of(it), 2);
  return std::sqrt(sum / static_cast<double>(phases.size()));
}

/// The defaults times the one factor that fits best. A kind that the workloads have little or
/// nothing of stays there.
ByCost fit_prior(const std::vector<PhaseSummary>& phases) {
  double curvature = 1;
  double slope = 0;
  for (const PhaseSummary& it : phases) {
    const double estimate = it.estimate(kDefaultCostRatios);
    const double weighted = it.weight(kDefaultCostRatios) * estimate;
    curvature += weighted * estimate;
    slope += weighted * it.error(kDefaultCostRatios);
  }
  ByCost prior;
  for (size_t cost = 0; cost < prior.size(); ++cost) {
    prior.at(cost) = within_bounds(kDefaultCostRatios.at(cost) * (1 + slope / curvature), cost);
  }
  return prior;
}

/// Weighted least squares within the bounds, by one ratio at a time.
ByCost fit(const std::vector<PhaseSummary>& phases) {
  const ByCost prior = fit_prior(phases);
  std::vector<double> weights(phases.size());
  std::ranges::transform(phases, weights.begin(), [&](auto& it) { return it.weight(prior); });
  ByCost ratios = prior;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t cost = 0; cost < ratios.size(); ++cost) {
      double& ratio = ratios.at(cost);
      double curvature = std::pow(kRatioDeviation * prior.at(cost), -2);
      double slope = curvature * (prior.at(cost) - ratio);
      for (size_t phase = 0; const PhaseSummary& it : phases) {
        const double weighted = weights[phase++] * it.timed.at(cost);
        curvature += weighted * it.timed.at(cost);
        slope += weighted * it.error(ratios);
      }
      ratio = within_bounds(ratio + slope / curvature, cost);
    }
  }
  return ratios;
}

}  // namespace

std::optional<Calibration> fit_cost_ratios(const std::vector<CalibrationCase>& cases) {
  std::vector<PhaseSummary> phases;
  for (const CalibrationCase& it : cases) {
    for (size_t phase = 0; phase < it.events_so_far.size() && !it.rounds.empty(); ++phase) {
      phases.push_back(summarise(it, phase));
    }
  }
  const double noise = root_mean_square(phases, [](auto& it) { return it.standard_error; });
  if (!std::islessequal(noise, kMostStandardError)) return std::nullopt;

  const auto error_of = [&](const ByCost& ratios) {
    return root_mean_square(phases, [&](auto& it) { return it.error(ratios); });
  };
  const ByCost ratios = fit(phases);
  return Calibration{ratios, error_of(kDefaultCostRatios), error_of(ratios)};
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
    if (std::lround(1000 * within_bounds(ratios.at(cost), cost)) != thousandths) {
      return kDefaultCostRatios;
    }
  }
  std::string unit;  // A file that another process is still writing lacks it.
  return in >> unit && unit == "thousandths" ? ratios : kDefaultCostRatios;
}

}  // namespace opscope::record
