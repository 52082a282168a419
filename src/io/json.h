// Strict JSON, scanned in place. Nothing here checks for the end of its text: every text must be
// followed, sooner or later, by kPadding zero bytes, at which every scan stops.
#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/simd.h"

namespace opscope::json {

inline constexpr size_t kPadding = 64;
inline constexpr int kMaxDepth = 256;

/// A copy of a text, with its padding.
class Padded {
 public:
  Padded() : bytes_(kPadding, '\0') {}
  explicit Padded(std::string text) : bytes_(std::move(text)) { bytes_.append(kPadding, '\0'); }

  void append(std::string_view more) { bytes_.insert(size(), more); }
  void remove_prefix(size_t count) { bytes_.erase(0, count); }
  [[nodiscard]] size_t size() const { return bytes_.size() - kPadding; }
  [[nodiscard]] std::string_view text() const { return {bytes_.data(), size()}; }

 private:
  std::string bytes_;
};

inline bool is_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}
inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

inline const char* skip_space(const char* at) {
  while (is_space(*at)) ++at;
  return at;
}

inline const char* skip_digits(const char* at) {
  for (;; at += sizeof(simd::Bytes)) {
    const simd::Bytes bytes = simd::load(at);
    const uint32_t others = simd::bits((bytes < '0') | (bytes > '9'));
    if (others != 0) return at + std::countr_zero(others);
  }
}

/// To the next quote, backslash, control character or byte past ASCII.
inline const char* skip_plain(const char* at) {
  for (;; at += sizeof(simd::Bytes)) {
    const simd::Bytes bytes = simd::load(at);
    const uint32_t special = simd::bits((bytes == '"') | (bytes == '\\') | (bytes < ' '));
    if (special != 0) return at + std::countr_zero(special);
  }
}

/// The length of the escape, or of the character past ASCII, that starts here. Zero if invalid.
size_t escape_length(const char* at);
size_t utf8_length(const char* at);

// Each of these takes the first byte of a value and returns its end, or null if it is invalid.

const char* skip_rest_of_string(const char* at);

inline const char* skip_string(const char* at) {
  at = skip_plain(at + 1);
  return *at == '"' ? at + 1 : skip_rest_of_string(at);
}

/// Sets `is_huge` for an integer that no int64 holds.
const char* skip_any_number(const char* at, bool& is_huge);
const char* skip_other(const char* at, int depth, bool& is_huge);

inline const char* skip_value(const char* at, int depth, bool& is_huge) {
  if (*at == '"') return skip_string(at);
  if (!is_digit(*at)) return skip_other(at, depth, is_huge);
  // A branch on each digit is predicted, where a wide compare would have to be waited for.
  const char* end = at + 1;
  while (is_digit(*end)) ++end;
  const bool is_simple = end - at < 19 && (*at != '0' || end - at == 1);
  if (*end == '.' && is_digit(end[1])) {
    for (end += 2; is_digit(*end);) ++end;
  }
  return is_simple && (*end | ' ') != 'e' ? end : skip_any_number(at, is_huge);
}

// These take valid values.

/// The value of a number, quoted or not, times ten to the `shift`, rounded to the nearest. Nothing
/// if it is no number or no int64 holds the result. It never passes through a double.
std::optional<int64_t> to_scaled(std::string_view value, int shift);
inline std::optional<int64_t> to_integer(std::string_view value) { return to_scaled(value, 0); }

/// What a string holds, or the text of any other value.
std::string to_text(std::string_view value);
/// The same for what stands between a string's quotes.
std::string unescape(std::string_view inside);

struct Member {
  std::string_view key;  // As it is written, without its quotes.
  std::string_view value;
};

/// Empty for a value of another type.
std::vector<std::string_view> items(std::string_view array);
std::vector<Member> members(std::string_view object);
/// Empty if there is none.
std::string_view member(std::string_view object, std::string_view key);

/// Appends a text as a string. Bytes that are not UTF-8 become U+FFFD.
void append_string(std::string& out, std::string_view text);

}  // namespace opscope::json
