// Where the recorder's cost goes, and which steps a budget chooses. The sums are worked by hand.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "attribution/attributor.h"
#include "import/native/costs.h"
#include "record/budget.h"
#include "record/cost.h"

namespace opscope {
namespace {

constexpr int64_t kMs = 1'000'000;

class RecorderTimeTest : public testing::Test {
 protected:
  enum : NameIndex { kOp = 1, kCollective };

  RecorderTimeTest() {
    process.names.insert(process.names.end(), {"op", "gloo:all_reduce"});
    process.modules.push_back({kOp});
    process.costs = {.operator_ns = {400, 200}};
    feed.add(EventKind::kStepBegin, 0, 0).step_info = {.level = Level::kOps};
  }

  void begin(EventKind kind, int64_t now_ns, auto id, uint32_t thread = 1) {
    feed.add(kind, thread, now_ns).id = static_cast<uint32_t>(id);
  }
  void end(int64_t now_ns, uint32_t thread = 1) { feed.add(EventKind::kEnd, thread, now_ns); }

  /// A module runs for a millisecond, of which a thousand operators have added 0.4.
  void forward(int64_t start_ns, uint32_t thread = 1) {
    begin(EventKind::kModule, start_ns, 1, thread);
    for (int64_t ns = start_ns; ns < start_ns + kMs; ns += 1000) {
      begin(EventKind::kOperator, ns, kOp, thread);
      end(ns + 500, thread);
    }
    end(start_ns + kMs, thread);
  }

  void add_whole(EventKind kind, int64_t start_ns, int64_t end_ns) {
    feed.add(kind, 1, start_ns).end_ns = end_ns;
  }

  /// Ends the step, and returns what the recorder added to it.
  int64_t end_step(int64_t end_ns) {
    Event& step = feed.add(EventKind::kStep, 1, 0);
    step.end_ns = end_ns;
    step.step_info = {.level = Level::kOps, .complete = true};
    attribution::Attributor(process, {}).attribute(feed, out);
    return out.events.back().step_info.recorder_ns;
  }

  Process process = {};
  Batch feed;
  Batch out;
};

TEST_F(RecorderTimeTest, MostOfACallsCostIsInItsCaller) {
  begin(EventKind::kOperator, 1000, kOp);
  begin(EventKind::kOperator, 2000, kOp);
  end(3000);
  begin(EventKind::kOperator, 4000, kOp);
  end(4020);  // Shorter than its quarter of the cost.
  end(5000);
  EXPECT_EQ(end_step(6000), 400 + 200 + 200);
  EXPECT_EQ(out.events[0].recorder.self_ns, 50);
  EXPECT_EQ(out.events[1].recorder.self_ns, 20);
  EXPECT_EQ(out.events[2].recorder.self_ns, 100 + 150 + 150);
  EXPECT_EQ(out.events[2].recorder.total_ns, 400 + 50 + 20);
}

TEST_F(RecorderTimeTest, AnAccumulateGradHasItsOwnCost) {
  process.costs = {.node_ns = {700, 1500}, .node_range_ns = {900, 2500}};
  int64_t now_ns = 0;
  for (const auto& [pass, sequence] : {std::pair<uint64_t, uint64_t>{1, 5},
                                       {1, Event::Begin::kNoSequence},
                                       {0, 4},
                                       {0, Event::Begin::kNoSequence},
                                       {0, Event::Begin::kNoSequence}}) {
    begin(EventKind::kNode, now_ns += 10'000, kOp);
    feed.events.back().begin = {.sequence = sequence, .pass = pass};
    end(now_ns += 10'000);
  }
  EXPECT_EQ(end_step(kMs), 700 + 1500 + 900 + 2500 + 2500);
}

TEST_F(RecorderTimeTest, ANestedCallWithALineOfItsOwnCostsAsMuchAsAnOutermostOne) {
  process.costs = {.call_ns = {900, 400}};
  const auto signature = std::make_shared<Signature>();
  int64_t now_ns = 0;
  for (const NameIndex source : {1U, 0U, 1U}) {
    begin(EventKind::kOperator, now_ns += 10'000, kOp);
    feed.events.back().signature = signature.get();
    feed.events.back().source = source;
  }
  for (int i = 0; i < 3; ++i) end(now_ns += 10'000);
  EXPECT_EQ(end_step(kMs), 900 + 400 + 900);
}

TEST_F(RecorderTimeTest, AnOperatorsFirstCallInAStepCostsMoreAsFarAsTheLastStepWasLong) {
  process.costs = {.operator_ns = {100, 100}, .first_call_ns = {400, 900}};
  int64_t start_ns = 0;
  std::vector<int64_t> added_ns;
  for (const int64_t step_ns : {2 * kMs, kMs / 8, kMs}) {
    for (int64_t now_ns = start_ns; const NameIndex name : {kOp, kOp, kCollective, kOp}) {
      begin(EventKind::kOperator, now_ns += 10'000, name);
      end(now_ns += 10'000);
    }
    added_ns.push_back(end_step(start_ns + step_ns));
    feed.events.back().start_ns = std::exchange(start_ns, start_ns + step_ns);
  }
  EXPECT_EQ(added_ns, (std::vector<int64_t>{400 + 2 * 400, 400 + 2 * 400, 400 + 2 * 100}));
}

TEST_F(RecorderTimeTest, AnOperatorIsCalledFirstAgainWhenANodeRunsAModule) {
  process.costs = {.first_call_ns = {400, 900}};
  const auto call_twice = [&](int64_t now_ns) {
    for (const int64_t ns : {now_ns + 10'000, now_ns + 20'000}) {
      begin(EventKind::kOperator, ns, kOp);
      end(ns + 1000);
    }
  };
  call_twice(0);
  for (const int64_t now_ns : {kMs, kMs + kMs / 8}) {
    begin(EventKind::kNode, now_ns - 1000, kOp);
    begin(EventKind::kModule, now_ns, 1);
    call_twice(now_ns);
    begin(EventKind::kModule, now_ns + 30'000, 1);  // Its child begins no period.
    call_twice(now_ns + 30'000);
    for (int i = 0; i < 3; ++i) end(now_ns + 60'000);
  }
  EXPECT_EQ(end_step(2 * kMs), 400 + 400 + 100);
}

TEST_F(RecorderTimeTest, CallsWithArgumentsCostByTheFactorOfTheirOutermostOne) {
  native::IdIndex names;
  for (const uint64_t id : {10, 20}) names.add(id);
  process.costs = {.call_ns = {900, 400}};
  process.call_factors =
      native::call_factors({{10, 1500}, {30, 9}}, names);  // The second was lost.
  const auto signature = std::make_shared<Signature>();
  int64_t now_ns = 0;
  for (const auto& nested : {std::vector{kOp, kCollective, kCollective}, {kCollective, kOp}}) {
    for (const NameIndex name : nested) {
      begin(EventKind::kOperator, now_ns += 10'000, name);
      feed.events.back().signature = signature.get();
    }
    for (size_t i = 0; i < nested.size(); ++i) end(now_ns += 10'000);
  }
  EXPECT_EQ(end_step(kMs), (1350 + 600 + 600) + (900 + 400));
}

TEST(CostMeter, GivesEachOutermostCallTheFactorOfItsTimingsOnceItHasMany) {
  using record::NameId;
  record::CostMeter meter;
  meter.add(format::Cost::kNestedCall, 900, NameId{1});
  meter.forget_samples();
  for (int round = 0; round < 500; ++round) {
    meter.add(format::Cost::kNestedCall, 40, NameId{1});
    meter.add(format::Cost::kNestedCall, 120, NameId{2});
    meter.add(format::Cost::kNestedOperator, 10, NameId{3});
  }
  meter.add(format::Cost::kNestedCall, 160, NameId{4});
  std::map<uint64_t, double> factors;
  for (const auto& [name, thousandths] : meter.factors()) {
    factors[name] = static_cast<double>(thousandths.value) / 1000;
  }
  EXPECT_EQ(factors.size(), 3);
  EXPECT_NEAR(factors[1], 0.5, 0.02);
  EXPECT_NEAR(factors[2], 1.5, 0.02);
  EXPECT_NEAR(factors[4], 1.2, 0.02);
}

TEST(CostMeter, FactorsKeepTheTotalWhenTheFirstTimingsAreLonger) {
  record::CostMeter meter;
  for (int round = 0; round < 100; ++round) {
    meter.add(format::Cost::kCall, round < 5 ? 900 : 100, record::NameId{1});
  }
  EXPECT_EQ(meter.factors().at(0).thousandths.value, 1000);
}

TEST(CostMeter, LeavesOutTheEndOfTheFirstStep) {
  record::CostMeter meter;
  meter.forget_samples();
  for (const double ns : {50'000, 1000, 3000}) meter.add(format::Cost::kStep, ns);
  EXPECT_EQ(meter.mean_timed_ns()[static_cast<size_t>(format::Cost::kStep)], 2000);
}

TEST_F(RecorderTimeTest, HalfOfAPhasesCostIsInIt) {
  process.costs = {.module_ns = 100, .phase_ns = 3000};
  begin(EventKind::kPhase, kMs, Phase::kOptimizer);
  end(2 * kMs);
  EXPECT_EQ(end_step(3 * kMs), 3000);
  const auto slice = std::ranges::find(out.events, EventKind::kSlice, &Event::kind);
  ASSERT_NE(slice, out.events.end());
  EXPECT_EQ(slice->activity, Activity::kOptimizer);
  EXPECT_EQ(slice->recorder.total_ns, 1500);
}

TEST(EventCosts, AKindThatWasNotTimedCostsAsMuchAsTheNearestThatWas) {
  native::TimedCosts timed_ns{};
  timed_ns[static_cast<size_t>(format::Cost::kNode)] = 700;
  timed_ns[static_cast<size_t>(format::Cost::kAccumulationRange)] = 2500;
  timed_ns[static_cast<size_t>(format::Cost::kModule)] = 300;
  Process process = {};
  process.node_cost_ns = 1000;
  const EventCosts costs = native::event_costs(timed_ns, process);
  EXPECT_EQ(costs.node_ns, (std::array<int64_t, 2>{700, 700}));
  EXPECT_EQ(costs.node_range_ns, (std::array<int64_t, 2>{1000, 2500}));
  EXPECT_EQ(costs.call_site_ns, 300);
  EXPECT_EQ(costs.phase_ns, 300);
}

TEST_F(RecorderTimeTest, AWaitForWorkersHidesWhatCameBefore) {
  forward(0);
  begin(EventKind::kPhase, kMs, Phase::kDataWait);
  end(5 * kMs);
  forward(5 * kMs);
  EXPECT_EQ(end_step(6 * kMs), 400'000);
}

TEST_F(RecorderTimeTest, LoadingInTheSameThreadHidesNothing) {
  forward(0);
  begin(EventKind::kPhase, kMs, Phase::kDataWait);
  begin(EventKind::kPhase, kMs, Phase::kDataFetch);
  end(5 * kMs);
  end(5 * kMs);
  EXPECT_EQ(end_step(6 * kMs), 400'000);
}

TEST_F(RecorderTimeTest, AWaitForTheGpuHidesOnlyWhatCameWhileItWasBusy) {
  forward(0);
  add_whole(EventKind::kKernel, kMs, 9 * kMs);
  forward(kMs);
  forward(2 * kMs);
  add_whole(EventKind::kRuntime, 3 * kMs, 9 * kMs);
  EXPECT_EQ(end_step(9 * kMs), 400'000);
}

TEST_F(RecorderTimeTest, ALongCallBesideAnIdleGpuHidesNothing) {
  add_whole(EventKind::kKernel, 0, 1000);
  forward(0);
  add_whole(EventKind::kRuntime, kMs, 9 * kMs);
  EXPECT_EQ(end_step(9 * kMs), 400'000);
}

TEST_F(RecorderTimeTest, AWaitForAnotherRankHidesWhatCameBefore) {
  forward(0);
  begin(EventKind::kAsyncScope, kMs, kCollective);
  feed.add(EventKind::kScopeEnd, 2, 5 * kMs);
  EXPECT_EQ(end_step(5 * kMs), 0);
}

TEST_F(RecorderTimeTest, AStepHasTheCostOfThePassThatItWaitsFor) {
  forward(0);
  forward(kMs, 2);
  EXPECT_EQ(end_step(2 * kMs), 800'000);
}

TEST_F(RecorderTimeTest, NoTimeFallsBelowZeroWhateverTheCosts) {
  std::mt19937 random(0);
  process.costs = {.operator_ns = {900, 700}, .module_ns = 2000, .step_ns = 50'000};
  int64_t now_ns = 0;
  for (int event = 0, depth = 0; event < 5000 || depth > 0; ++event) {
    now_ns += static_cast<int64_t>(random() % 1200);
    const bool begins = event < 5000 && (depth == 0 || random() % 2 == 0);
    depth += begins ? 1 : -1;
    begins ? begin(random() % 4 == 0 ? EventKind::kModule : EventKind::kOperator, now_ns, 1)
           : end(now_ns);
  }
  EXPECT_LE(end_step(now_ns), now_ns);
  for (const Event& event : out.events) {
    if (!event.is_call() && event.kind != EventKind::kSlice) continue;
    ASSERT_GE(event.recorder.total_ns, event.recorder.self_ns);
    ASSERT_LE(event.recorder.total_ns, event.duration_ns());
    ASSERT_LE(event.recorder.self_ns, event.self_ns);
  }
}

/// Steps of 10 ms, to which detail adds 2 ms and phases 0.02. The sampler reports its time in
/// every tenth. Returns those with detail.
std::set<uint64_t> spend(double share, auto is_slow, double& added_share, double report_ns = 0) {
  record::Budget budget(share);
  std::set<uint64_t> chosen;
  double all_bare_ns = 0;
  double all_added_ns = 0;
  for (uint64_t step = 0; step < 20'000; ++step) {
    const bool has_detail = budget.choose(step) != record::StepChoice::kPhasesOnly;
    const double bare_ns = is_slow(step) ? 40e6 : 10e6;
    const double added_ns = has_detail ? 2e6 : 0.02e6;
    if (has_detail) chosen.insert(step);
    all_bare_ns += bare_ns;
    const double sampler_ns = step % 10 == 9 ? report_ns : 0;
    all_added_ns += added_ns + sampler_ns;
    budget.end_step(has_detail, bare_ns + added_ns, added_ns, sampler_ns, step + 1);
  }
  added_share = all_added_ns / all_bare_ns;
  return chosen;
}

TEST(Budget, IsUsedAndNotExceededHoweverManyStepsAreSlow) {
  for (const double share : {0.005, 0.01, 0.05}) {
    for (const uint64_t period : {7, 100, 100'000}) {
      double added = 0;
      spend(
          share, [=](uint64_t step) { return step % period == 5; }, added);
      EXPECT_LT(added, 1.05 * share) << period;
      EXPECT_GT(added, 0.85 * share) << period;
    }
  }
}

TEST(Budget, LeavesRoomForTheSampler) {
  for (const double report_ns : {0.1e6, 0.3e6, 0.5e6}) {
    double added = 0;
    spend(
        0.01, [](uint64_t) { return false; }, added, report_ns);
    EXPECT_LT(added, 0.01) << report_ns;
    EXPECT_GT(added, 0.0085) << report_ns;
  }
}

TEST(Budget, MeetsWorkOfAnyPeriodEvenly) {
  double added = 0;
  const std::set<uint64_t> chosen = spend(
      0.01, [](uint64_t) { return false; }, added);
  for (const uint64_t period : {2, 3, 4, 5, 8, 10, 16, 21, 32, 50}) {
    std::vector<double> counts(period);
    for (const uint64_t step : chosen) ++counts[step % period];
    const double even = static_cast<double>(chosen.size()) / static_cast<double>(period);
    for (const double count : counts) EXPECT_NEAR(count, even, even / 3) << period;
  }
}

TEST(Budget, OneCostlyStepWithoutDetailDoesNotLiftIt) {
  record::Budget budget(0.01);
  budget.end_step(true, 1e6, 1e5, 0, 4);
  budget.end_step(false, 1e6, 2e5, 0, 5);
  int chosen = 0;
  for (uint64_t step = 5; step < 105; ++step) {
    chosen += budget.choose(step) != record::StepChoice::kPhasesOnly ? 1 : 0;
  }
  EXPECT_LE(chosen, 10);
}

TEST(Budget, ASlowStepBuysDetailForTheNext) {
  double added = 0;
  const std::set<uint64_t> chosen = spend(
      0.01, [](uint64_t step) { return step == 900; }, added);
  for (uint64_t step = 901; step < 905; ++step) EXPECT_TRUE(chosen.contains(step));
}

}  // namespace
}  // namespace opscope
