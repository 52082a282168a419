// Events with exact times in, the expected results out.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "analysis/results.h"
#include "attribution/attributor.h"
#include "render/csv.h"
#include "render/terminal.h"

namespace opscope {
namespace {

using Times = std::vector<int64_t>;

enum : ModuleIndex { kNet = 1, kA, kB };
enum : NameIndex { kNetName = 1, kLeafName, kAName, kBName, kOp };

Process two_layers() {
  Process process;
  process.names.insert(process.names.end(), {"Net", "Leaf", "a", "b", "op"});
  process.modules.insert(process.modules.end(),
                         {{kNetName}, {kLeafName, kNet, kAName}, {kLeafName, kNet, kBName}});
  return process;
}

class AttributionTest : public testing::Test {
 protected:
  AttributionTest() { feed.add(EventKind::kStepBegin, 0, 0).step_info = {.level = Level::kOps}; }

  Event& begin(EventKind kind, int64_t now_ns, uint32_t id) {
    Event& event = feed.add(kind, 1, now_ns);
    event.id = id;
    event.begin = {};
    return event;
  }

  void end(int64_t now_ns) { feed.add(EventKind::kEnd, 1, now_ns); }

  void note_sequence(uint64_t next) {
    feed.add(EventKind::kSequence, 1, 0).begin = {.forward_thread = 1, .sequence = next};
  }

  /// Net runs for 100 ns: a for 20 of them, making node 0, and b for 30, making node 1.
  void forward() {
    note_sequence(0);
    begin(EventKind::kModule, 0, kNet);
    begin(EventKind::kModule, 10, kA);
    note_sequence(1);
    end(30);
    begin(EventKind::kModule, 40, kB);
    note_sequence(2);
    end(70);
    end(100);
  }

  void node(int64_t start_ns, const Event::Begin& origin) {
    begin(EventKind::kNode, start_ns, kOp).begin = origin;
    end(start_ns + 10);
  }

  analysis::Results analyze(int64_t wall_ns) {
    Batch out;
    attribution::Attributor(process, {}).attribute(feed, out);
    process.contexts.insert(process.contexts.end(), out.contexts.begin(), out.contexts.end());
    process.wall_ns = wall_ns;
    analysis::Results results({});
    results.request<analysis::ModuleStats, analysis::OperatorStats>();
    analysis::Analyzer analyzer(results);
    analyzer.begin_process(process);
    analyzer.on_events(out.events);
    analyzer.end_process(process);
    results.finalize();
    return results;
  }

  /// Of each module, and then of the outside.
  Times module_times(int64_t analysis::ModuleTimes::*time, int64_t wall_ns) {
    const auto stats = analyze(wall_ns).share<analysis::ModuleStats>();
    Times times;
    for (const auto& module : stats->modules) times.push_back(module.times.*time);
    times.push_back(stats->outside.*time);
    return times;
  }

  Process process = two_layers();
  Batch feed;
};

TEST_F(AttributionTest, ForwardIncludesChildrenAndTheRestIsOutside) {
  forward();
  EXPECT_EQ(module_times(&analysis::ModuleTimes::forward_ns, 250), (Times{100, 20, 30, 150}));
}

TEST_F(AttributionTest, TheGapAfterANodeIsItsOwnAndSoIsItsAccumulateGrad) {
  forward();
  node(100, {1, 1, 1});
  node(115, {1, Event::Begin::kNoSequence, 1});
  node(130, {1, 0, 1});
  node(900, {1, 0, 2});
  EXPECT_EQ(module_times(&analysis::ModuleTimes::backward_ns, 1000), (Times{50, 20, 30, 0}));
}

TEST_F(AttributionTest, TheGapBeforeAHookedNodeIsThatNodes) {
  forward();
  node(100, {1, 1, 1});
  node(200, {1, 0, 1, 0, true});
  EXPECT_EQ(module_times(&analysis::ModuleTimes::backward_ns, 1000), (Times{110, 100, 10, 0}));
}

TEST_F(AttributionTest, SelfTimesOfRandomNestingAddUpToTheOutermostSpan) {
  std::mt19937_64 random(3);
  int64_t now_ns = 0;
  int depth = 1;
  begin(EventKind::kOperator, now_ns, kOp);
  for (int event = 0; event < 5000 || depth > 0; ++event) {
    now_ns += static_cast<int64_t>(random() % 50);
    if (event >= 5000 || (depth > 1 && random() % 2 == 0)) {
      end(now_ns);
      --depth;
      continue;
    }
    random() % 3 == 0 ? begin(EventKind::kModule, now_ns, 1 + random() % 3)
                      : begin(EventKind::kOperator, now_ns, kOp);
    ++depth;
  }
  const analysis::Results results = analyze(now_ns);
  EXPECT_EQ(results.get<analysis::OperatorStats>().all.self_ns, now_ns);
  const auto& stats = results.get<analysis::ModuleStats>();
  int64_t self_ns = stats.outside.total_ns();
  for (const analysis::ModuleTotals& module : stats.modules) self_ns += module.self_ns;
  EXPECT_EQ(self_ns, now_ns);
}

TEST_F(AttributionTest, AVeryDeepTreeAddsUpAtEveryLevel) {
  constexpr ModuleIndex kDepth = 5000;
  process.modules.resize(kA);
  for (ModuleIndex depth = 0; depth < kDepth; ++depth) {
    process.modules.push_back({kLeafName, kNet + depth, kAName});
    begin(EventKind::kModule, depth, kNet + depth);
  }
  for (ModuleIndex depth = 0; depth < kDepth; ++depth) end(kDepth);
  Times expected(kDepth + 1);
  std::iota(expected.rbegin(), expected.rend(), 0);
  EXPECT_EQ(module_times(&analysis::ModuleTimes::forward_ns, kDepth), expected);
}

TEST_F(AttributionTest, ModulesThatHoldOrWrapEachOtherStillGetTheirTime) {
  process.modules[kNet].parent = kB;
  process.modules.push_back({.wraps = kB + 2});
  process.modules.push_back({.wraps = kB + 1});
  forward();
  EXPECT_EQ(analyze(100).share<analysis::ModuleStats>()->total().total_ns(), 100);
}

TEST(Output, UsersTextStaysText) {
  EXPECT_EQ(render::printable("a\x1b\xff\u202e\u202c模"), "a\\x1b\\xff\\u202e\\u202c模");
  EXPECT_EQ(render::shorten("模型模型模型模型", 8), "模…模型");
  EXPECT_EQ(render::csv_line({std::string("=a,\"b\""), int64_t{-1}}), "\"'=a,\"\"b\"\"\",-1\n");
}

}  // namespace
}  // namespace opscope
