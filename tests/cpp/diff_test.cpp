#include "analysis/diff.h"

#include <gtest/gtest.h>

namespace opscope::analysis {
namespace {

constexpr double kWithWaitsNs = 20;
constexpr double kWithoutWaitsNs = 10;

/// Of a job on two cores.
Contention using_cores(double used, double wanted) {
  return {.share = 0.5, .times = {.cores = 2}, .used_cores = used, .wanted_cores = wanted};
}

std::pair<double, double> compared_steps_ns(const Contention& before, const Contention& after) {
  StepProfiles steps;
  StepProfile& profile = steps.profiles.emplace_back();
  profile.conditions.preempted_share = 0.5;
  profile.by(Statistic::kMedian).wall.median_ns = kWithWaitsNs;
  profile.by(Statistic::kMean).wall.median_ns = kWithoutWaitsNs;
  const auto walls = diff_profiles({&steps, before}, {&steps, after}).at(0).walls;
  return {walls[0].median_ns, walls[1].median_ns};
}

TEST(Diff, WaitsForAddedThreadsCountThoughTheOtherRunHadANeighbour) {
  EXPECT_EQ(compared_steps_ns(using_cores(0.5, 1), using_cores(2, 4)),
            std::pair(kWithoutWaitsNs, kWithWaitsNs));
}

TEST(Diff, TwoRunsThatWantAsManyCoresAreTreatedAlike) {
  const std::array runs = {using_cores(2, 2.15), using_cores(2, 2.25), using_cores(1.45, 2.25),
                           using_cores(1.55, 2.25), using_cores(1, 2.3)};
  for (const Contention& before : runs) {
    for (const Contention& after : runs) {
      const auto [before_ns, after_ns] = compared_steps_ns(before, after);
      EXPECT_EQ(before_ns, after_ns) << before.wanted_cores << " and " << after.wanted_cores;
    }
  }
}

}  // namespace
}  // namespace opscope::analysis
