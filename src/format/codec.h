// Encodes and decodes single records.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <span>
#include <string_view>

#include "format/format.h"

namespace opscope::format {

/// The least code, for a field whose length seldom changes.
[[gnu::always_inline]] inline uint8_t* put_varint(uint8_t* out, uint64_t value) {
  for (; value > 0x7f; value >>= 7U) *out++ = static_cast<uint8_t>(value | 0x80U);
  *out = static_cast<uint8_t>(value);
  return out + 1;
}

/// Stores up to three zero bytes past the end that it returns. The length of a time difference is
/// unpredictable, so up to 28 bits it is worked out without a branch.
[[gnu::always_inline]] inline uint8_t* put_erratic_varint(uint8_t* out, uint64_t value) {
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

/// Writes a record into zeroed space and returns its end. The tag is stored last, so a record cut
/// short by the death of the process reads as the end of the chunk.
template <class... Fields>
[[gnu::always_inline]] inline uint8_t* put_record(uint8_t* at, Kind kind, uint64_t lead,
                                                  std::string_view text, Fields... fields) {
  static_assert(sizeof...(Fields) <= kMaxFields);
  uint8_t* out = put_erratic_varint(at + 1, lead);
  ((out = put_varint(out, static_cast<uint64_t>(fields))), ...);
  if (!text.empty()) std::memcpy(out, text.data(), text.size());
  __atomic_store_n(at, make_tag(kind, sizeof...(Fields)), __ATOMIC_RELEASE);
  return out + text.size();
}

/// Gives small numbers of either sign short varints.
constexpr uint64_t zigzag(int64_t value) {
  return static_cast<uint64_t>(value) << 1U ^ static_cast<uint64_t>(value >> 63U);
}
constexpr int64_t unzigzag(uint64_t value) {
  return static_cast<int64_t>(value >> 1U ^ (0 - (value & 1U)));
}

struct Record {
  Kind kind = Kind::kEnd;
  uint64_t lead = 0;
  std::array<uint64_t, kMaxFields> fields = {};  // Zero past the last one stored.
};

class RecordDecoder {
 public:
  RecordDecoder() = default;
  explicit RecordDecoder(std::span<const uint8_t> bytes)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  /// False at the end of the records, or at one that is incomplete.
  bool next(Record& record) {
    if (at_ == end_ || *at_ == 0) return false;
    const uint8_t tag = *at_++;
    record.kind = static_cast<Kind>(tag & 31U);
    record.fields = {};
    if (!get_varint(record.lead)) return false;
    for (size_t i = 0; i < size_t{tag} >> 5U; ++i) {
      if (!get_varint(record.fields[i])) return false;
    }
    return true;
  }

  /// Takes the text that follows a definition.
  bool take_text(uint64_t size, std::string_view& text) {
    if (size > static_cast<uint64_t>(end_ - at_)) return give_up();
    text = {reinterpret_cast<const char*>(at_), size};
    at_ += size;
    return true;
  }

  [[nodiscard]] bool malformed() const { return malformed_; }
  [[nodiscard]] bool at_end() const { return at_ == end_; }

  bool get_varint(uint64_t& value) {
    value = 0;
    for (unsigned shift = 0; at_ != end_ && shift < 64; shift += 7) {
      const uint8_t byte = *at_++;
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return true;
    }
    return give_up();
  }

 private:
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
