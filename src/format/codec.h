// Encodes and decodes single records.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "format/records.h"

namespace opscope::format {

/// The least code, for a field whose length seldom changes.
[[gnu::always_inline]] inline uint8_t* put_varint(uint8_t* out, uint64_t value) {
  for (; value > 0x7f; value >>= 7U) *out++ = static_cast<uint8_t>(value | 0x80U);
  *out = static_cast<uint8_t>(value);
  return out + 1;
}

/// Stores up to three zero bytes past the end that it returns. The length of a time difference is
/// unpredictable, so up to 28 bits it is worked out without a branch.
[[gnu::always_inline]] inline uint8_t* put_varint_branchless(uint8_t* out, uint64_t value) {
  if (value >> 28U != 0) [[unlikely]] {
    return put_varint(out, value);
  }
  auto groups = static_cast<uint32_t>((value & 0x3fffU) | (value >> 14U) << 16U);
  groups = (groups & 0x007f007fU) | (groups & 0x3f803f80U) << 1U;
  const auto more_bits = static_cast<unsigned>(31 - std::countl_zero(groups | 1U)) & 24U;
  groups |= 0x808080U & ((1U << more_bits) - 1);
  std::memcpy(out, &groups, sizeof groups);
  return out + 1 + more_bits / 8;
}

template <size_t kCount>
[[gnu::always_inline]] inline uint8_t* put_fields(uint8_t* out,
                                                  const std::array<uint64_t, kCount>& fields) {
#pragma GCC unroll 7
  for (const uint64_t field : fields) out = put_varint(out, field);
  return out;
}

template <class Record>
concept BeginsSpan = Record::kBeginsSpan;

/// Writes a record into zeroed space and returns its end. The tag is stored last, so a record cut
/// short by the death of the process reads as the end of the chunk. Only a type from
/// kFirstTypeWithText on has a text, and of those only an extension has ticks.
template <class Record>
[[gnu::always_inline]] inline uint8_t* put_record(uint8_t* at, const Record& record, uint64_t ticks,
                                                  std::string_view text = {}) {
  const auto fields = fields_of(record);
  uint8_t* out = at + 1;
  size_t tag = 0;
  if constexpr (std::is_same_v<decltype(Record::kType), const ExtensionType>) {
    std::array<uint8_t, kMaxRecordBytes> own = {fields.size()};
    const auto size = static_cast<size_t>(put_fields(own.data() + 1, fields) - own.data());
    const auto frame = fields_of(ExtensionRecord{Record::kType, ticks, BeginsSpan<Record>});
    out = std::copy_n(own.data(), size, put_fields(put_varint(out, size + text.size()), frame));
    tag = frame.size() << 5U | static_cast<size_t>(RecordType::kExtension);
  } else {
    out = put_varint_branchless(out, Record::kType < kFirstTypeWithText ? ticks : text.size());
    out = put_fields(out, fields);
    tag = fields.size() << 5U | static_cast<size_t>(Record::kType);
  }
  if (!text.empty()) std::memcpy(out, text.data(), text.size());
  __atomic_store_n(at, static_cast<uint8_t>(tag), __ATOMIC_RELEASE);
  return out + text.size();
}

template <class Record>
concept HasShortForm = std::is_same_v<Record, OperatorRecord> || std::is_same_v<Record, EndRecord>;

/// The same for the two usual records, whose ticks are in the tag if they are few. Whether they are
/// is unpredictable, so nothing here branches on it.
template <HasShortForm Record>
[[gnu::always_inline]] inline uint8_t* put_record(uint8_t* at, const Record& record, uint64_t ticks,
                                                  std::string_view /*text*/ = {}) {
  const auto fields = fields_of(record);
  const uint64_t long_mask = 0 - static_cast<uint64_t>(ticks >= kShortTicks);
  const auto size =
      static_cast<uint64_t>(put_varint_branchless(at + 1, ticks & long_mask) - at - 1);
  uint8_t* end = put_fields(at + 1 + (size & long_mask), fields);
  const uint64_t long_tag = fields.size() << 5U | static_cast<uint64_t>(Record::kType);
  const uint32_t types = Record::kType == RecordType::kEnd ? kShortEndTypes : kShortOperatorTypes;
  const uint64_t short_tag = ticks >> 2U << 5U | types >> (ticks & 3U) * 8;
  __atomic_store_n(at, static_cast<uint8_t>((long_tag & long_mask) | (short_tag & ~long_mask)),
                   __ATOMIC_RELEASE);
  return end;
}

/// What a tag stands for: the tag of the long form, and the ticks plus one if it is a short form.
struct ExpandedTag {
  uint8_t tag;
  uint8_t ticks_plus_one;
};

inline constexpr std::array<ExpandedTag, 256> kExpandedTags = [] {
  std::array<ExpandedTag, 256> all{};
  for (unsigned tag = 0; tag < all.size(); ++tag) all[tag].tag = static_cast<uint8_t>(tag);
  for (unsigned ticks = 0; ticks < kShortTicks; ++ticks) {
    const auto at = [&](uint32_t types) -> ExpandedTag& {
      return all[static_cast<uint8_t>(ticks >> 2U << 5U | types >> (ticks & 3U) * 8)];
    };
    const auto plus_one = static_cast<uint8_t>(ticks + 1);
    at(kShortEndTypes) = {static_cast<uint8_t>(RecordType::kEnd), plus_one};
    at(kShortOperatorTypes) = {1U << 5U | static_cast<uint8_t>(RecordType::kOperator), plus_one};
  }
  return all;
}();

/// Gives small numbers of either sign short varints.
constexpr uint64_t zigzag(int64_t value) {
  return static_cast<uint64_t>(value) << 1U ^ static_cast<uint64_t>(value >> 63U);
}
constexpr int64_t unzigzag(uint64_t value) {
  return static_cast<int64_t>(value >> 1U ^ (0 - (value & 1U)));
}

/// Any record, as it was read.
struct DecodedRecord {
  RecordType type = RecordType::kEnd;
  bool begins_span = false;  // Of an extension.
  uint64_t extension = 0;    // An ExtensionType, if it is one.
  uint64_t ticks = 0;
  std::array<uint64_t, kMaxFields> fields = {};  // Zero past the last one stored.
  std::string_view text;                         // Only of the types that have one.

  [[nodiscard]] bool is(ExtensionType wanted) const {
    return type == RecordType::kExtension && extension == static_cast<uint64_t>(wanted);
  }

  template <class Record>
  [[nodiscard]] Record as() const {
    std::array<uint64_t, sizeof(Record) / sizeof(Field)> own;
    std::copy_n(fields.begin(), own.size(), own.begin());
    return std::bit_cast<Record>(own);
  }
};

class RecordDecoder {
 public:
  RecordDecoder() = default;
  explicit RecordDecoder(std::span<const uint8_t> bytes)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}
  explicit RecordDecoder(std::string_view bytes)
      : RecordDecoder({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}) {}

  /// False at the end of the records, or at one that is incomplete.
  [[gnu::always_inline]] bool next(DecodedRecord& record) {
    if (at_ == end_ || *at_ == 0) return false;
    const auto [tag, short_ticks] = kExpandedTags[*at_++];
    record.type = static_cast<RecordType>(tag & 31U);
    record.fields = {};
    if (!get_ticks(short_ticks, record.ticks)) return false;
    for (size_t i = 0; i < size_t{tag} >> 5U; ++i) {
      if (!get_varint(record.fields[i])) return false;
    }
    if (record.type < kFirstTypeWithText) [[likely]] {
      return true;
    }
    return take_text(std::exchange(record.ticks, 0), record.text) &&
           (record.type != RecordType::kExtension || open_extension(record));
  }

  /// The same, if the next record is of this type and has just its fields. If not, the decoder may
  /// be anywhere.
  template <class Record>
  [[gnu::always_inline]] bool next_as(Record& record, uint64_t& ticks) {
    auto fields = fields_of(record);
    if (at_ == end_) return false;
    const auto [tag, short_ticks] = kExpandedTags[*at_];
    if (tag != (fields.size() << 5U | static_cast<size_t>(Record::kType))) return false;
    ++at_;
    bool is_whole = get_ticks(short_ticks, ticks);
    for (uint64_t& field : fields) is_whole &= get_varint(field);
    if constexpr (!std::is_empty_v<Record>) record = std::bit_cast<Record>(fields);
    return is_whole;
  }

  bool take_text(uint64_t size, std::string_view& text) {
    if (size > static_cast<uint64_t>(end_ - at_)) return give_up();
    text = {reinterpret_cast<const char*>(at_), size};
    at_ += size;
    return true;
  }

  [[nodiscard]] bool malformed() const { return malformed_; }
  [[nodiscard]] bool at_end() const { return at_ == end_; }

  [[gnu::always_inline]] bool get_varint(uint64_t& value) {
    value = 0;
    for (unsigned shift = 0; at_ != end_ && shift < 64; shift += 7) {
      const uint8_t byte = *at_++;
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return true;
    }
    return give_up();
  }

 private:
  [[gnu::always_inline]] bool get_ticks(uint8_t short_plus_one, uint64_t& ticks) {
    if (short_plus_one == 0) return get_varint(ticks);
    ticks = short_plus_one - 1U;
    return true;
  }

  bool open_extension(DecodedRecord& record) {
    const auto frame = record.as<ExtensionRecord>();
    record.extension = frame.type;
    record.ticks = frame.ticks;
    record.begins_span = frame.begins_span != 0;
    record.fields = {};
    RecordDecoder own(record.text);
    uint64_t count = 0;
    own.get_varint(count);
    for (uint64_t i = 0, field = 0; i < count && own.get_varint(field); ++i) {
      if (i < kMaxFields) record.fields[i] = field;
    }
    record.text.remove_prefix(record.text.size() - static_cast<size_t>(own.end_ - own.at_));
    return !own.malformed() || give_up();
  }

  bool give_up() {
    malformed_ = true;
    at_ = end_;
    return false;
  }

  const uint8_t* at_ = nullptr;
  const uint8_t* end_ = nullptr;
  bool malformed_ = false;
};

}  // namespace opscope::format
