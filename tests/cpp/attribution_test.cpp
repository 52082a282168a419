// Events with exact times in, the expected table out.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "attribution/attributor.h"
#include "render/csv.h"
#include "render/terminal.h"
#include "views/modules.h"
#include "views/ops.h"

namespace opscope {
namespace {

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

  std::vector<double> column(views::View& view, std::string_view key, int64_t wall_ns) {
    Batch out;
    attribution::Attributor(process, {}).attribute(feed, out);
    process.contexts.resize(1);
    process.contexts.insert(process.contexts.end(), out.contexts.begin(), out.contexts.end());
    view.on_events(out.events);
    process.wall_ns = wall_ns;
    view.end_process(process);
    views::Report report;
    view.finish({}, report);
    std::vector<double> values;
    for (const views::Row& row : report.table.rows) {
      values.push_back(row.cells[report.table.column_index(key)].number());
    }
    return values;
  }

  Process process = two_layers();
  std::unique_ptr<views::View> modules = views::make_modules_view({});
  std::unique_ptr<views::View> ops = views::make_ops_view({});
  Batch feed;
};

TEST_F(AttributionTest, ForwardIncludesChildrenAndTheRestIsOutside) {
  forward();
  EXPECT_EQ(column(*modules, "forward", 250), (std::vector<double>{100, 20, 30, 150}));
}

TEST_F(AttributionTest, TheGapAfterANodeIsItsOwnAndSoIsItsAccumulateGrad) {
  forward();
  node(100, {1, 1, 1});
  node(115, {1, Event::Begin::kNoSequence, 1});
  node(130, {1, 0, 1});
  node(900, {1, 0, 2});
  EXPECT_EQ(column(*modules, "backward", 1000), (std::vector<double>{50, 20, 30, 0}));
}

TEST_F(AttributionTest, TheGapBeforeAHookedNodeIsThatNodes) {
  forward();
  node(100, {1, 1, 1});
  node(200, {1, 0, 1, 0, true});
  EXPECT_EQ(column(*modules, "backward", 1000), (std::vector<double>{110, 100, 10, 0}));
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
  EXPECT_EQ(column(*ops, "self", now_ns), std::vector{static_cast<double>(now_ns)});
  const std::vector<double> own = column(*modules, "self", now_ns);
  EXPECT_EQ(std::accumulate(own.begin(), own.end(), 0.0), static_cast<double>(now_ns));
}

TEST(Output, UsersTextStaysText) {
  EXPECT_EQ(render::printable("a\x1b\xff\u202e\u202c模"), "a\\x1b\\xff\\u202e\\u202c模");
  EXPECT_EQ(render::shorten("模型模型模型模型", 8), "模…模型");
  views::Table table{.columns = {{"name"}, {"change"}}};
  table.rows.push_back({{std::string("=a,\"b\""), int64_t{-1}}});
  EXPECT_EQ(render::to_csv(table), "name,change\n\"'=a,\"\"b\"\"\",-1\n");
}

}  // namespace
}  // namespace opscope
