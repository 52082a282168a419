// The fit is given workloads whose costs are planted.
#include "record/cost_ratios.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "scratch.h"

namespace opscope::record {
namespace {

// The workloads have no event of the other kinds.
constexpr std::array<size_t, 8> kPlanted = {0, 1, 2, 3, 4, 5, 6, 17};
constexpr double kStepNs = 1e6;

/// Each of a workload's two phases has two kinds of event. A round's phase is off by `noise` of the
/// step.
std::vector<CalibrationCase> plant(const ByCost& ratios, double noise, std::mt19937& random) {
  std::vector<CalibrationCase> cases(30);
  for (CalibrationCase& it : cases) {
    CalibrationRound round{{kStepNs / 2, kStepNs / 2}, {kStepNs / 2, kStepNs / 2}, {}};
    for (double& ns : round.timed_ns) ns = std::uniform_real_distribution(20.0, 60.0)(random);
    // So that every kind is about as large a part of what is added.
    for (const size_t cost : kPlanted) round.timed_ns.at(cost) *= 5 / kDefaultCostRatios.at(cost);
    ByCost events = {};
    for (double& recorded_ns : round.recorded_ns) {
      for (int kind = 0; kind < 2; ++kind) {
        const size_t cost = kPlanted.at(random() % kPlanted.size());
        const double count = std::uniform_real_distribution(50.0, 500.0)(random);
        events.at(cost) += count;
        recorded_ns += count * round.timed_ns.at(cost) * ratios.at(cost);
      }
      it.events_so_far.push_back(events);
    }
    it.rounds.assign(9, round);
    for (CalibrationRound& noisy : it.rounds) {
      for (double& ns : noisy.recorded_ns)
        ns += std::normal_distribution(0.0, noise * kStepNs)(random);
    }
    it.rounds[0].recorded_ns[0] *= 5;  // The machine stalls.
  }
  return cases;
}

TEST(CostRatios, FindsThoseThatWerePlanted) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    ByCost ratios = kDefaultCostRatios;
    for (double& ratio : ratios) ratio *= std::uniform_real_distribution(0.5, 1.8)(random);
    const Calibration found = fit_cost_ratios(plant(ratios, 0.003, random)).value_or(Calibration());
    for (const size_t cost : kPlanted) {
      EXPECT_NEAR(found.ratios.at(cost) / ratios.at(cost), 1, 0.15) << seed << ' ' << cost;
    }
    EXPECT_LT(found.error, found.default_error / 2) << seed;
  }
}

TEST(CostRatios, OfKindsThatNoWorkloadHasFollowTheOthers) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const double factor = std::uniform_real_distribution(0.4, 3.0)(random);
    ByCost ratios = kDefaultCostRatios;
    for (double& ratio : ratios) ratio *= factor;
    const Calibration found = fit_cost_ratios(plant(ratios, 0.003, random)).value_or(Calibration());
    for (size_t cost = 0; cost < ratios.size(); ++cost) {
      EXPECT_NEAR(found.ratios.at(cost) / ratios.at(cost), 1, 0.15) << seed << ' ' << cost;
    }
  }
}

TEST(CostRatios, AreNotFittedToAMachineWhoseSpeedVaries) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    EXPECT_FALSE(fit_cost_ratios(plant(kDefaultCostRatios, 0.1, random)));
  }
  EXPECT_FALSE(fit_cost_ratios({}));
}

using CostRatiosFile = Scratch;

TEST_F(CostRatiosFile, KeepsAFitThatHasReachedItsBounds) {
  for (const double factor : {0.001, 1000.0}) {
    std::mt19937 random(0);
    ByCost ratios = kDefaultCostRatios;
    for (double& ratio : ratios) ratio *= factor;
    const ByCost found =
        fit_cost_ratios(plant(ratios, 0.001, random)).value_or(Calibration()).ratios;
    ASSERT_TRUE(write_cost_ratios(folder / "costs", found));
    EXPECT_NEAR(read_cost_ratios(folder / "costs")[0] / kDefaultCostRatios[0],
                factor < 1 ? 0.1 : 10, 0.001);
  }
}

TEST_F(CostRatiosFile, IsReadOnlyIfItIsWhole) {
  const std::filesystem::path file = folder / "costs";
  std::filesystem::create_directories(folder);
  EXPECT_EQ(read_cost_ratios(file), kDefaultCostRatios);
  ByCost ratios;
  ratios.fill(3.125);
  ASSERT_TRUE(write_cost_ratios(file, ratios));
  EXPECT_EQ(read_cost_ratios(file), ratios);
  EXPECT_FALSE(write_cost_ratios(file / "below a file", ratios));
  for (auto size = std::filesystem::file_size(file); size-- > 0;) {
    std::filesystem::resize_file(file, size);
    EXPECT_EQ(read_cost_ratios(file), kDefaultCostRatios) << size;
  }
  for (const double absurd : {0.0, -1.0, 1e4, 1e12}) {
    ratios[3] = absurd;
    ASSERT_TRUE(write_cost_ratios(file, ratios));
    EXPECT_EQ(read_cost_ratios(file), kDefaultCostRatios) << absurd;
  }
}

}  // namespace
}  // namespace opscope::record
