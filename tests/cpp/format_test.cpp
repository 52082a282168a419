// Files written record by record: what a later version may write, and a clock that changes its
// rate.
#include "format/file_writer.h"
#include "scratch.h"

namespace opscope {
namespace {

struct LaterPoint {
  static constexpr auto kType = static_cast<format::ExtensionType>(900);
  format::Field first;
  format::Field second;
};

struct LaterSpan {
  static constexpr auto kType = static_cast<format::ExtensionType>(901);
  static constexpr bool kBeginsSpan = true;
  format::Field name;
};

/// An OperatorRecord that has grown a field.
struct LaterOperator {
  static constexpr auto kType = format::RecordType::kOperator;
  format::Field name;
  format::Field more;
};

class FormatTest : public Scratch {
 protected:
  static constexpr int64_t kSecond = 1'000'000'000;
  enum : uint8_t { kOuter = 1, kInner };

  FormatTest()
      : writer(folder / "made.opscope", {.calibration = {1, 1}, .start = {kSecond, kSecond}}, {}) {
    add_chunk(format::kDefinitionStream, 0, {kSecond, kSecond}, [](format::Appender out) {
      out.append(format::NameRecord{kOuter}, 0, "outer");
      out.append(format::NameRecord{kInner}, 0, "inner");
    });
  }

  void add_chunk(uint32_t stream, uint32_t index, format::ClockPair opened, auto fill) {
    auto chunk = writer.open_chunk(
        {.stream = stream, .index = index, .os_thread = stream, .opened = opened}, 0);
    fill(chunk->appender());
    writer.finish_chunk(std::move(chunk), opened.ticks);
  }

  /// Each operator's total time and self time.
  std::map<std::string, std::pair<int64_t, int64_t>> close_and_read(format::ClockPair stop) {
    writer.close(format::Ending::kStopped, 0, stop);
    const views::Report ops = report();
    lost = ops.lost;
    std::map<std::string, std::pair<int64_t, int64_t>> times;
    for (const views::Row& row : ops.table.rows) {
      const auto ns = [&](const char* key) {
        return std::get<views::NetTime>(row.cells[ops.table.column_index(key)]).measured_ns;
      };
      times[std::get<std::string>(row.cells[0])] = {ns("total"), ns("self")};
    }
    return times;
  }

  format::FileWriter writer;
  std::map<std::string, uint64_t> lost;
};

TEST_F(FormatTest, NewerRecordsAreSkippedAndCounted) {
  add_chunk(1, 0, {kSecond, kSecond}, [](format::Appender out) {
    out.append(format::OperatorRecord{kOuter}, 10);
    out.append(LaterPoint{7, 300}, 100, "text");
    out.append(LaterSpan{kOuter}, 100);
    out.append(LaterOperator{kInner, 5}, 100);
    out.append(format::EndRecord{}, 40);
    out.append(format::EndRecord{}, 100);
    out.append(format::PhaseRecord{99}, 100);
    out.append(format::EndRecord{}, 100);
    out.append(format::NoteRecord{99, kInner}, 100);
    out.append(format::EndRecord{}, 100);
  });
  const decltype(close_and_read({})) expected = {{"outer", {840, 800}}, {"inner", {40, 40}}};
  EXPECT_EQ(close_and_read({2 * kSecond, 2 * kSecond}), expected);
  EXPECT_EQ(lost, (decltype(lost){{"unknown_records", 4}}));
}

TEST_F(FormatTest, AnUnknownKindOfDeviceWorkIsNoKernel) {
  auto chunk = writer.open_chunk({.stream = 1, .opened = {kSecond, kSecond}}, 0);
  chunk->appender().append(format::DeviceWorkRecord{kOuter, 50, 0, 3, 0, 7}, 0);
  writer.finish_chunk(std::move(chunk), kSecond);
  close_and_read({2 * kSecond, 2 * kSecond});
  EXPECT_TRUE(report("kernels").table.rows.empty());
  EXPECT_EQ(lost, (decltype(lost){{"unknown_records", 1}}));
}

TEST_F(FormatTest, TimesFollowEveryClockPair) {
  // A tick takes 1.0625 ns in the second second, and 0.9375 ns in the third.
  const auto add_call = [this](uint32_t index, format::ClockPair opened, uint8_t name) {
    add_chunk(1, index, opened, [name](format::Appender out) {
      out.append(format::OperatorRecord{name}, 0);
      out.append(format::EndRecord{}, 16'000);
    });
  };
  add_call(0, {kSecond, kSecond}, kOuter);
  add_call(1, {2 * kSecond, 2 * kSecond + kSecond / 16}, kInner);
  const auto times = close_and_read({3 * kSecond, 3 * kSecond});
  EXPECT_EQ(times.at("outer").first, 17'000);
  EXPECT_EQ(times.at("inner").first, 15'000);
}

}  // namespace
}  // namespace opscope
