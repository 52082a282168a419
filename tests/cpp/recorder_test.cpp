#include <atomic>
#include <random>
#include <thread>

#include "import/native/recording.h"
#include "scratch.h"

namespace opscope {
namespace {

using RecorderTest = Scratch;
using Counts = std::map<std::string, int64_t>;

TEST_F(RecorderTest, NamesThatDifferInOneLetterStayApart) {
  Counts expected;
  const auto session = start({});
  for (size_t length = 1; length <= 40; ++length) {
    for (size_t at = 0; at <= length; ++at) {
      std::string name(length, 'a');
      if (at < length) name[at] = 'b';
      run_operator(name);
      ++expected[name];
    }
  }
  stop(session);
  EXPECT_EQ(calls(report()), expected);
}

TEST_F(RecorderTest, ConcurrentThreadsLoseNothingMappedOrNot) {
  for (const bool try_mapping : {true, false}) {
    const auto session = start({.try_mapping = try_mapping});
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        for (int i = 0; i < 30'000; ++i) run_operator(i % 3 == 0 ? "add" : "mul");
      });
    }
    threads.clear();
    stop(session);
    EXPECT_EQ(calls(report()), (Counts{{"add", 40'000}, {"mul", 80'000}}));
    EXPECT_TRUE(report().lost.empty());
    std::filesystem::remove(file());
  }
}

TEST_F(RecorderTest, StoppingUnderLoadLeavesWholeFilesWithTheRightNames) {
  const auto spin = [](const std::stop_token& token, const char* name) {
    while (!token.stop_requested()) run_operator(name);
  };
  const std::jthread first(spin, "first");
  const std::jthread second(spin, "second");
  for (int cycle = 0; cycle < 200; ++cycle) {
    const auto session = start();
    record::Recorder::get().end_step(session, 0);
    run_operator("own");
    stop(session);
    views::Report ops = report();
    EXPECT_EQ(calls(ops)["own"], 1);
    ops.lost.erase("unfinished_spans");
    EXPECT_TRUE(ops.lost.empty()) << ops.lost.begin()->first;
    std::filesystem::remove(file());
  }
}

TEST_F(RecorderTest, AFileThatIsCutAnywhereGivesOneWarningAndNeverGrowsAgainMappedOrNot) {
  std::mt19937_64 random(7);
  for (int round = 0; round < 40; ++round) {
    const auto session = start({.keep_bytes = 1 << 20, .try_mapping = round % 3 != 0});
    for (uint64_t i = random() % 20'000; i > 0; --i) run_operator("mul");
    const auto recording = only_session();
    if (random() % 2 == 0) recording->prepare_spare_chunk();
    const uint64_t left = round % 2 == 0 ? 0 : random() % std::filesystem::file_size(file());
    testing::internal::CaptureStderr();
    std::filesystem::resize_file(file(), left);
    std::vector<std::jthread> threads(2);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] { run_operator("add"); });
    }
    for (int i = 0; i < 20'000; ++i) run_operator("mul");
    recording->prepare_spare_chunk();
    threads.clear();
    stop(session);
    ASSERT_EQ(std::ranges::count(testing::internal::GetCapturedStderr(), '\n'), 1) << round;
    ASSERT_EQ(std::filesystem::file_size(file()), left) << round;
    std::filesystem::remove(file());
  }
}

TEST_F(RecorderTest, ATimingThatHoldsAChangeOfChunkIsLeftOut) {
  constexpr uint64_t kPhases = 5000;
  const auto session = start({});
  for (uint64_t i = 0; i < kPhases; ++i) {
    record::end_span(&session);
    record::begin_phase(&session, format::Phase::kBackward);
  }
  const auto records = only_session()->costs().records();
  stop(session);
  const format::FileReader reader(file());
  const auto chunks = std::ranges::count_if(
      reader.chunks(), [](auto& it) { return it.header.stream != format::kDefinitionStream; });
  ASSERT_GE(chunks, 3);
  ASSERT_EQ(records.back().cost, static_cast<uint64_t>(format::Cost::kPhase));
  EXPECT_LE(records.back().samples, kPhases - chunks);
  EXPECT_GT(records.back().samples, kPhases / 2);
}

TEST_F(RecorderTest, TheFactorsOfCallsReachAReaderUnderTheirNames) {
  const auto session = start({});
  for (int round = 0; round < 500; ++round) {
    for (const auto& [name, ns] : {std::pair{"cheap", 50}, {"costly", 150}}) {
      run_operator(name);
      only_session()->costs().add(format::Cost::kCall, ns, record::Recorder::get().intern(name));
    }
  }
  stop(session);
  const Process process = native::Recording(file()).process;
  const auto factor = [&](const char* name) {
    return process.call_factors.at(std::ranges::find(process.names, name) - process.names.begin());
  };
  EXPECT_NEAR(factor("cheap"), 0.5, 0.02);
  EXPECT_NEAR(factor("costly"), 1.5, 0.02);
}

TEST_F(RecorderTest, ManyAndLongNamesKeepTheirIdentity) {
  Counts expected = {{std::string(100'000, 'x'), 2}};
  for (int i = 0; i < 5000; ++i) expected["name " + std::to_string(i) + " with a common end"] = 2;
  const auto session = start();
  for (int round = 0; round < 2; ++round) {
    for (const auto& entry : expected) run_operator(entry.first);
  }
  stop(session);
  EXPECT_EQ(calls(report()), expected);
}

TEST_F(RecorderTest, SpansThatEndOutOfOrderStillCount) {
  const std::array<int, 3> keys = {};
  const auto session = start();
  record::engine_events().begin_operator(keys.data(), {"outer", 5});
  record::engine_events().begin_operator(&keys[1], {"inner", 5});
  record::end_span(keys.data());
  record::end_span(&keys[2]);
  stop(session);
  EXPECT_EQ(calls(report()), (Counts{{"outer", 1}}));
  EXPECT_EQ(report().lost.at("unfinished_spans"), 1);
}

TEST_F(RecorderTest, ARunningRingStillKnowsASpanOpenedInDroppedData) {
  const int key = 0;
  const auto session = start({.keep_bytes = record::kMinKeepBytes});
  record::engine_events().begin_operator(&key, {"stuck", 5});
  for (int i = 0; i < 100'000; ++i) run_operator("add");
  const views::Report live = report();
  stop(session);
  EXPECT_LE(std::filesystem::file_size(file()), record::kMinKeepBytes);
  EXPECT_GT(live.lost.at("dropped_chunks"), 0);
  EXPECT_TRUE(live.warnings.at(1).ends_with("in stuck.")) << live.warnings.at(1);
}

}  // namespace
}  // namespace opscope
