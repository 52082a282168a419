// The fit is given workloads whose costs are planted.
#include "record/cost_ratios.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "scratch.h"

namespace opscope::record {
namespace {

// The workloads have no event of the other kinds. The last has no default.
constexpr std::array<size_t, 8> kPlanted = {0, 1, 2, 3, 4, 5, 6, 17};
constexpr double kStepNs = 1e6;

/// Each of a workload's two phases has two kinds of event. A round's phase is off by `noise` of the
/// step.
std::vector<CalibrationCase> plant(const ByCost& ratios, double noise, std::mt19937& random) {
  std::vector<CalibrationCase> cases(30);
  for (CalibrationCase& it : cases) {
    CalibrationRound round{{kStepNs / 2, kStepNs / 2}, {kStepNs / 2, kStepNs / 2}, {}};
    for (double& ns : round.timed_ns) ns = std::uniform_real_distribution(20.0, 60.0)(random);
    round.timed_ns.back() *= 5;  // Its ratio is that much smaller.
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
    it.rounds.assign(5, round);
    for (CalibrationRound& noisy : it.rounds) {
      for (double& ns : noisy.recorded_ns)
        ns += std::normal_distribution(0.0, noise * kStepNs)(random);
    }
    it.rounds[0].recorded_ns[0] *= 5;  // The machine stalls.
  }
  return cases;
}

TEST(CostRatios, FindsThoseThatWerePlantedAndKeepsTheOthers) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    ByCost ratios = kDefaultCostRatios;
    for (const size_t cost : kPlanted) {
      ratios.at(cost) =
          std::max(1.0, ratios.at(cost)) * std::uniform_real_distribution(0.5, 1.8)(random);
    }
    const Calibration found = fit_cost_ratios(plant(ratios, 0.001, random)).value_or(Calibration());
    for (size_t cost = 0; cost < ratios.size(); ++cost) {
      const double tolerance =
          std::ranges::count(kPlanted, cost) != 0 ? 0.1 + 0.1 * ratios.at(cost) : 0;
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
  for (const double absurd : {-1.0, 1e4, 1e12}) {
    ratios[3] = absurd;
    ASSERT_TRUE(write_cost_ratios(file, ratios));
    EXPECT_EQ(read_cost_ratios(file), kDefaultCostRatios) << absurd;
  }
}

}  // namespace
}  // namespace opscope::record
