#include "format/codec.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "record/options.h"

namespace opscope::format {
namespace {

TEST(Codec, RecordsOfEveryWidthRoundTrip) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> values = {UINT64_MAX};
  for (unsigned bit = 0; bit < 64; ++bit) {
    values.insert(values.end(), {uint64_t{1} << bit, (uint64_t{1} << bit) - 1, random() >> bit});
  }
  std::vector<uint8_t> bytes(values.size() * kMaxRecordBytes);
  uint8_t* out = bytes.data();
  for (const uint64_t value : values) out = put_record(out, SequenceRecord{~value, value}, value);

  RecordDecoder decoder(bytes);
  DecodedRecord record;
  for (const uint64_t value : values) {
    ASSERT_TRUE(decoder.next(record));
    EXPECT_EQ(record.ticks, value);
    EXPECT_EQ(record.fields, (std::array<uint64_t, kMaxFields>{~value, value}));
  }
  EXPECT_FALSE(decoder.next(record));
  EXPECT_FALSE(decoder.malformed());
}

TEST(Codec, TheLayoutIsTheDocumentedOne) {
  std::vector<uint8_t> bytes(kMaxRecordBytes);
  bytes.resize(put_record(bytes.data(), OperatorRecord{5}, 300) - bytes.data());
  EXPECT_EQ(bytes, (std::vector<uint8_t>{0x21, 0xac, 0x02, 0x05}));
}

TEST(Codec, AnExtensionOfTheLargestNumbersTakesItsBound) {
  const auto size_of = [](const auto& record) {
    std::vector<uint8_t> bytes(kMaxRecordBytes);
    return static_cast<size_t>(put_record(bytes.data(), record, UINT64_MAX) - bytes.data());
  };
  EXPECT_EQ(size_of(RecorderTimeRecord{UINT64_MAX}), kMaxExtensionBytes<RecorderTimeRecord>);
  EXPECT_EQ(size_of(PagingRecord{UINT64_MAX, UINT64_MAX, UINT64_MAX}),
            kMaxExtensionBytes<PagingRecord>);
}

TEST(Codec, ShortFormsTakeNoByteForTheirTicksAndReadAsTheLongOnes) {
  for (uint64_t ticks = 0; ticks < 40; ++ticks) {
    std::vector<uint8_t> bytes(2 * kMaxRecordBytes);
    uint8_t* end =
        put_record(put_record(bytes.data(), OperatorRecord{5}, ticks), EndRecord{}, ticks);
    EXPECT_EQ(end - bytes.data(), ticks < 32 ? 3 : 5);
    RecordDecoder decoder(bytes);
    DecodedRecord record;
    for (const RecordType type : {RecordType::kOperator, RecordType::kEnd}) {
      ASSERT_TRUE(decoder.next(record));
      EXPECT_EQ(std::tuple(record.type, record.ticks, record.fields[0]),
                std::tuple(type, ticks, type == RecordType::kEnd ? 0 : 5));
    }
    EXPECT_FALSE(decoder.next(record));
  }
}

TEST(Options, SizesParseAsPeopleTypeThem) {
  EXPECT_EQ(record::parse_size("0"), 0);
  EXPECT_EQ(record::parse_size("500M"), 500U << 20U);
  EXPECT_EQ(record::parse_size("1.5 GiB"), 3U << 29U);
  for (const char* wrong : {"", "-1", "1X", "nan", "1e30", "M", "1,5G"}) {
    EXPECT_THROW(record::parse_size(wrong), std::invalid_argument) << wrong;
  }
}

TEST(Options, ReachAChildWhateverThePath) {
  const record::Options options{.folder = "/a \"b\"\n\\c", .steps = {3, 9}, .every = 2};
  const auto copies = record::deserialize(record::serialize({options, {}}));
  ASSERT_EQ(copies.size(), 2);
  EXPECT_EQ(copies[0].folder, options.folder);
  EXPECT_EQ(copies[0].level_in(5), Level::kOps);
  EXPECT_EQ(copies[0].level_in(6), Level::kModules);
  EXPECT_EQ(copies[0].level_in(9), Level::kOff);
}

}  // namespace
}  // namespace opscope::format
