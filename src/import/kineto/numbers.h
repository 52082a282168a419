// Integers and times from JSON values, with a fast path for the way that Kineto writes them.
#pragma once

#include <algorithm>
#include <array>

#include "io/json.h"

namespace opscope::kineto {

/// What is missing or no number. An optional would pass through memory, and stall the parser.
inline constexpr int64_t kNoNumber = INT64_MIN;

/// One to eight digits, all at once.
inline uint64_t short_digits_value(const char* at, size_t count) {
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  word = (word << (8 * (8 - count))) & 0x0f0f0f0f0f0f0f0fU;
  word = (word * (10 << 8U | 1) >> 8U) & 0x00ff00ff00ff00ffU;
  word = (word * (100 << 16U | 1) >> 16U) & 0x0000ffff0000ffffU;
  return word * (uint64_t{10000} << 32U | 1) >> 32U;
}

/// One to sixteen.
[[gnu::always_inline]] inline uint64_t digits_value(const char* at, size_t count) {
  if (count <= 8) return short_digits_value(at, count);
  return short_digits_value(at, count - 8) * 100'000'000 + short_digits_value(at + count - 8, 8);
}

[[gnu::always_inline]] inline int64_t integer_of(std::string_view value) {
  if (value.empty()) return kNoNumber;
  if (value.size() > 16 || json::skip_digits(value.data()) != value.end()) [[unlikely]] {
    return json::to_integer(value).value_or(kNoNumber);
  }
  return static_cast<int64_t>(digits_value(value.data(), value.size()));
}

[[gnu::always_inline]] inline int64_t nanoseconds_of(std::string_view microseconds) {
  if (microseconds.empty()) return kNoNumber;
  const char* point = json::skip_digits(microseconds.data());
  const auto whole = static_cast<size_t>(point - microseconds.data());
  const size_t rest = microseconds.size() - whole;
  const bool is_plain =
      rest == 0 || (*point == '.' && rest <= 4 && json::skip_digits(point + 1) == point + rest);
  if (whole == 0 || whole > 16 || !is_plain) [[unlikely]] {
    return json::to_scaled(microseconds, 3).value_or(kNoNumber);
  }
  static constexpr std::array<uint64_t, 5> kScales = {0, 0, 100, 10, 1};
  const uint64_t fraction = rest == 0 ? 0 : short_digits_value(point + 1, rest - 1) * kScales[rest];
  return static_cast<int64_t>(
      std::min<uint64_t>(digits_value(microseconds.data(), whole) * 1000 + fraction, INT64_MAX));
}

}  // namespace opscope::kineto
