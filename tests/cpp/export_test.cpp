#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "export/spool.h"
#include "io/output_file.h"
#include "model/track.h"
#include "scratch.h"

namespace opscope::exporter {
namespace {

class Exporting : public Scratch {
 protected:
  [[nodiscard]] std::string contents(const std::string& name) const {
    return (std::stringstream() << std::ifstream(folder / name).rdbuf()).str();
  }

  [[nodiscard]] ptrdiff_t files() const {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }
};

TEST_F(Exporting, AFileAppearsOnlyWhenCommitted) {
  io::OutputFile(folder / "abandoned").write(std::string(1'000'000, 'x'));
  EXPECT_EQ(files(), 0);
  io::OutputFile out(folder / "kept");
  out.write("whole");
  EXPECT_FALSE(std::filesystem::exists(folder / "kept"));
  out.commit();
  EXPECT_EQ(contents("kept"), "whole");
  EXPECT_EQ(files(), 1);
}

TEST_F(Exporting, AFileThatAppearedMeanwhileIsKept) {
  {
    io::OutputFile out(folder / "name");
    std::ofstream(folder / "name") << "theirs";
    EXPECT_THROW(out.commit(), std::system_error);
  }
  EXPECT_EQ(contents("name"), "theirs");
  EXPECT_EQ(files(), 1);
}

TEST_F(Exporting, ReplacingWritesThroughALink) {
  std::ofstream(folder / "real") << "old";
  std::filesystem::create_symlink("real", folder / "link");
  io::OutputFile out(folder / "link", true);
  out.write("new");
  EXPECT_EQ(contents("real"), "old");
  out.commit();
  EXPECT_EQ(contents("real"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(folder / "link"));
}

/// Appends a random tree of spans as a reader sends them, children first. Their ids count in
/// preorder, and most of them start or end together with their parent.
void grow_spans(std::mt19937& random, uint32_t thread, int depth, int64_t& now_ns,
                uint32_t& next_id, std::vector<Event>& out) {
  Event span{.id = next_id++, .thread = thread, .start_ns = now_ns};
  const uint64_t children = depth == 0 ? 0 : random() % 5;
  for (uint64_t child = 0; child < children; ++child) {
    now_ns += random() % 3 == 0 ? 1 : 0;
    grow_spans(random, thread, depth - 1, now_ns, next_id, out);
  }
  now_ns += children == 0 || random() % 3 == 0 ? 1 : 0;
  span.end_ns = now_ns;
  out.push_back(span);
}

TEST_F(Exporting, TheSpoolRestoresPreorderWhateverItsPageSize) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<Event> spans;
    std::array<uint32_t, 3> counts{};
    for (uint32_t thread = 0; thread < counts.size(); ++thread) {
      int64_t now_ns = -20;
      for (int root = 0; root < 3; ++root) {
        grow_spans(random, thread, 5, now_ns, counts.at(thread), spans);
      }
    }
    if (seed % 2 == 0) std::ranges::stable_sort(spans, std::less(), &Event::end_ns);
    Spool spool(folder, 1 + random() % 40);
    for (const Event& span : spans) spool.add(span, std::to_string(span.id));
    std::array<uint32_t, 3> seen{};
    spool.replay([&](const Event& span, std::string_view details) {
      ASSERT_EQ(span.id, seen.at(span.thread)++) << "seed " << seed;
      ASSERT_EQ(details, std::to_string(span.id));
    });
    EXPECT_EQ(seen, counts);
  }
  EXPECT_EQ(files(), 0);
}

TEST(Lanes, WhatDoesNotNestGetsALaneOfItsOwn) {
  Lanes lanes;
  std::vector<std::pair<size_t, int64_t>> closed;
  const auto close = [&](size_t lane, int64_t end_ns) { closed.emplace_back(lane, end_ns); };
  const auto place = [&](int64_t start_ns, int64_t end_ns) {
    const LanePosition at = lanes.place({.start_ns = start_ns, .end_ns = end_ns}, close);
    return std::pair<int, int>(at.lane, at.depth);
  };
  EXPECT_EQ(place(0, 10), std::pair(0, 0));
  EXPECT_EQ(place(0, 4), std::pair(0, 1));
  EXPECT_EQ(place(2, 20), std::pair(1, 0));
  EXPECT_EQ(place(4, 10), std::pair(0, 1));
  lanes.close_all(close);
  EXPECT_EQ(closed, (decltype(closed){{0, 4}, {0, 10}, {0, 10}, {1, 20}}));
}

}  // namespace
}  // namespace opscope::exporter
