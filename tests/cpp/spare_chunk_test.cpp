// Another thread prepares a recording thread's next chunk, and finishes its last.
#include <future>
#include <random>
#include <thread>

#include "sampling/sampler.h"
#include "scratch.h"

namespace opscope {
namespace {

constexpr uint64_t kSpareBytes = 256 << 10;

class SpareChunks : public Scratch {
 protected:
  [[nodiscard]] uint64_t file_bytes() const { return std::filesystem::file_size(file()); }

  /// Runs operators, some with new names, and prepares a spare at random moments. Returns how often
  /// the file grew by that.
  int run_and_prepare(std::mt19937& random, int count, std::map<std::string, int64_t>& expected) {
    int spares = 0;
    for (int i = 0; i < count; ++i) {
      const std::string name =
          random() % 20'000 == 0 ? std::to_string(random()) + std::string(3000, 'x') : "add";
      run_operator(name);
      ++expected[name];
      if (random() % 30'000 != 0) continue;
      const uint64_t before = file_bytes();
      only_session()->prepare_spare_chunk();
      spares += file_bytes() > before ? 1 : 0;
    }
    return spares;
  }
};

TEST_F(SpareChunks, LoseNothingWhileTheFileGrowsOrAfterwards) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    std::map<std::string, int64_t> expected;
    const auto session = start();
    EXPECT_GE(run_and_prepare(random, 300'000, expected), 2) << seed;
    for (const bool has_stopped : {false, true}) {
      if (has_stopped) stop(session);
      const views::Report ops = report();
      EXPECT_EQ(calls(ops), expected) << seed;
      EXPECT_TRUE(ops.lost.empty()) << seed;
    }
    std::filesystem::remove(file());
  }
}

TEST_F(SpareChunks, LeaveNoSpaceBehindWhicheverThreadStops) {
  for (const bool stops_itself : {true, false}) {
    const auto session = start();
    for (int i = 0; i < 15'000; ++i) run_operator("add");
    const uint64_t before = file_bytes();
    only_session()->prepare_spare_chunk();
    ASSERT_EQ(file_bytes(), before + kSpareBytes);
    stops_itself ? stop(session) : std::thread(stop, session).join();
    EXPECT_LE(file_bytes(), before);
    EXPECT_TRUE(report().lost.empty());
    std::filesystem::remove(file());
  }
}

TEST_F(SpareChunks, StayWithinKeepAndDropTheOldestFirst) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    std::map<std::string, int64_t> expected;
    const auto session = start({.keep_bytes = 2 * kSpareBytes});
    EXPECT_GE(run_and_prepare(random, 300'000, expected), 1) << seed;
    for (int i = 0; i < 20'000; ++i) run_operator("last");
    stop(session);
    EXPECT_LE(file_bytes(), 2 * kSpareBytes);
    views::Report ops = report();
    EXPECT_EQ(calls(ops)["last"], 20'000);
    EXPECT_GT(calls(ops)["add"], 20'000);
    EXPECT_EQ(ops.lost.erase("dropped_chunks"), 1);
    EXPECT_TRUE(ops.lost.empty()) << seed;
    std::filesystem::remove(file());
  }
}

TEST_F(SpareChunks, AreNoneWhereACrashWouldLoseAFullChunk) {
  std::mt19937 random(0);
  std::map<std::string, int64_t> expected;
  const auto session = start({.try_mapping = false});
  EXPECT_EQ(run_and_prepare(random, 200'000, expected), 0);
  stop(session);
}

TEST_F(SpareChunks, DoNotHoldUpTheEndOfAStep) {
  const auto session = start();
  record::Recorder::get().end_step(session, 0, {});
  std::promise<void> is_locked;
  std::promise<void> has_stepped;
  std::future_status waited = {};
  only_session()->set_spare_chunk_listener([&] {  // It stands for a slow disk.
    is_locked.set_value();
    waited = has_stepped.get_future().wait_for(std::chrono::minutes(1));
  });
  std::thread other(&record::Session::request_spare_chunk, only_session(), kSpareBytes);
  is_locked.get_future().wait();
  run_operator("new");
  record::Recorder::get().end_step(session, 0, {});
  has_stepped.set_value();
  other.join();
  EXPECT_EQ(waited, std::future_status::ready);
}

class NoThreads : public sampling::ThreadSource {
 public:
  void read(sampling::Sample& /*sample*/) override {}
};

TEST_F(SpareChunks, ComeFromTheSamplerWhileThreadsRecord) {
  const auto session = start();
  sampling::Sampler sampler(std::make_unique<NoThreads>());
  sampler.flush();
  sampler.start_threads();
  for (int i = 0; i < 10'000; ++i) run_operator("add");  // Its own chunks are still small.
  // The deadline only ends a test that fails.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (file_bytes() < kSpareBytes && std::chrono::steady_clock::now() < deadline) usleep(1000);
  EXPECT_GE(file_bytes(), kSpareBytes);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int i = 0; i < 200'000; ++i) run_operator("mul");
    });
  }
  threads.clear();
  stop(session);
  const views::Report ops = report();
  EXPECT_EQ(calls(ops), (std::map<std::string, int64_t>{{"add", 10'000}, {"mul", 600'000}}));
  EXPECT_TRUE(ops.lost.empty());
}

}  // namespace
}  // namespace opscope
