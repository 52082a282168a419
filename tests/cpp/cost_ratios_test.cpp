// The fit is given workloads whose costs are planted.
#include "record/cost_ratios.h"

#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "scratch.h"

namespace opscope::record {
namespace {

constexpr size_t kPlantedKinds = 7;  // The workloads have no event of the others.
constexpr double kStepNs = 1e6;

/// Each workload has three kinds of event. A round's step is off by `noise` of itself.
std::vector<std::vector<CalibrationRound>> plant(const ByCost& ratios, double noise,
                                                 std::mt19937& random) {
  std::vector<std::vector<CalibrationRound>> cases(40);
  for (auto& rounds : cases) {
    CalibrationRound round{kStepNs, kStepNs, {}};
    for (int kind = 0; kind < 3; ++kind) {
      const size_t cost = random() % kPlantedKinds;
      const double timed_ns = std::uniform_real_distribution(2e3, 2e4)(random);
      round.timed_ns.at(cost) += timed_ns;
      round.recorded_ns += timed_ns * ratios.at(cost);
    }
    rounds.assign(9, round);
    for (auto& it : rounds)
      it.recorded_ns += std::normal_distribution(0.0, noise * kStepNs)(random);
    rounds[0].recorded_ns *= 5;  // The machine stalls.
  }
  return cases;
}

TEST(CostRatios, FindsThoseThatWerePlantedAndKeepsTheOthers) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    ByCost ratios = kDefaultCostRatios;
    for (size_t cost = 0; cost < kPlantedKinds; ++cost) {
      ratios.at(cost) *= std::uniform_real_distribution(0.5, 1.8)(random);
    }
    const Calibration found = fit_cost_ratios(plant(ratios, 0.003, random)).value_or(Calibration());
    for (size_t cost = 0; cost < ratios.size(); ++cost) {
      const double tolerance = cost < kPlantedKinds ? 0.15 * ratios.at(cost) : 0;
      EXPECT_NEAR(found.ratios.at(cost), ratios.at(cost), tolerance) << seed << ' ' << cost;
    }
    EXPECT_LT(found.error, found.default_error / 2) << seed;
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
