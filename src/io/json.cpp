#include "io/json.h"

#include <algorithm>
#include <charconv>

#include "io/unicode.h"

namespace opscope::json {
namespace {

constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapedBytes = "\"\\/\b\f\n\r\t";
constexpr uint32_t kReplacement = 0xfffd;

std::optional<uint32_t> hex4(const char* at) {
  uint32_t code = 0;
  if (std::from_chars(at, at + 4, code, 16).ptr != at + 4) return std::nullopt;
  return code;
}

const char* skip_word(const char* at, std::string_view word) {
  return std::string_view(at, word.size()) == word ? at + word.size() : nullptr;
}

const char* skip_array(const char* at, int depth, bool& is_huge) {
  at = skip_space(at + 1);
  if (*at == ']') return at + 1;
  while ((at = skip_value(at, depth, is_huge)) != nullptr) {
    if (*at != ',') at = skip_space(at);
    if (*at != ',') return *at == ']' ? at + 1 : nullptr;
    at = skip_space(at + 1);
  }
  return nullptr;
}

const char* skip_object(const char* at, int depth, bool& is_huge) {
  at = skip_space(at + 1);
  if (*at == '}') return at + 1;
  while (*at == '"' && (at = skip_string(at)) != nullptr) {
    at = skip_space(at);
    if (*at != ':' || (at = skip_value(skip_space(at + 1), depth, is_huge)) == nullptr) break;
    at = skip_space(at);
    if (*at != ',') return *at == '}' ? at + 1 : nullptr;
    at = skip_space(at + 1);
  }
  return nullptr;
}

/// Takes the valid value at `at`, and moves past the comma or colon that follows it.
std::string_view take(const char*& at) {
  bool is_huge = false;
  const std::string_view value(at, skip_value(at, 0, is_huge));
  at = skip_space(value.end());
  if (*at == ',' || *at == ':') at = skip_space(at + 1);
  return value;
}

}  // namespace

size_t escape_length(const char* at) {
  if (at[1] == 'u') return hex4(at + 2) ? 6 : 0;
  return kEscapeLetters.find(at[1]) != std::string_view::npos ? 2 : 0;
}

size_t utf8_length(const char* at) {
  std::string_view text(at, 4);
  const io::Character character = io::take_character(text);
  return character.code >= 0x80 ? character.bytes.size() : 0;
}

const char* skip_rest_of_string(const char* at) {
  while (*at != '"') {
    const size_t length = *at == '\\' ? escape_length(at) : utf8_length(at);
    if (length == 0) return nullptr;
    at = skip_plain(at + length);
  }
  return at + 1;
}

const char* skip_any_number(const char* at, bool& is_huge) {
  const char* digits = *at == '-' ? at + 1 : at;
  const char* end = skip_digits(digits);
  if (end == digits || (*digits == '0' && end - digits > 1)) return nullptr;
  if (*end != '.' && (*end | ' ') != 'e') {
    int64_t value = 0;
    is_huge |= end - digits >= 19 && std::from_chars(at, end, value).ec != std::errc();
    return end;
  }
  if (*end == '.') {
    if (!is_digit(end[1])) return nullptr;
    end = skip_digits(end + 1);
  }
  if ((*end | ' ') != 'e') return end;
  end += end[1] == '+' || end[1] == '-' ? 2 : 1;
  return is_digit(*end) ? skip_digits(end) : nullptr;
}

const char* skip_other(const char* at, int depth, bool& is_huge) {
  switch (*at) {
    case '[':
      return depth < kMaxDepth ? skip_array(at, depth + 1, is_huge) : nullptr;
    case '{':
      return depth < kMaxDepth ? skip_object(at, depth + 1, is_huge) : nullptr;
    case 't':
      return skip_word(at, "true");
    case 'f':
      return skip_word(at, "false");
    case 'n':
      return skip_word(at, "null");
    default:
      return skip_any_number(at, is_huge);
  }
}

std::optional<int64_t> to_scaled(std::string_view value, int shift) {
  if (value.starts_with('"')) value = value.substr(1, value.size() - 2);
  while (value.starts_with(' ')) value.remove_prefix(1);
  while (value.ends_with(' ')) value.remove_suffix(1);
  const bool is_negative = value.starts_with('-');
  if (is_negative) value.remove_prefix(1);
  int16_t exponent = 0;
  if (const size_t letter = value.find_first_of("eE"); letter != std::string_view::npos) {
    const char* digits = value.data() + letter + (value.substr(letter + 1, 1) == "+" ? 2 : 1);
    const auto [end, error] = std::from_chars(digits, value.end(), exponent);
    if (error != std::errc() || end != value.end()) return std::nullopt;
    value = value.substr(0, letter);
  }
  const size_t point = std::min(value.find('.'), value.size());
  if (point == 0) return std::nullopt;
  int64_t wanted = static_cast<int64_t>(point) + shift + exponent;  // Digits of the result.
  int64_t result = 0;
  const auto push = [&result](int64_t scale, int digit) {
    return !__builtin_mul_overflow(result, scale, &result) &&
           !__builtin_add_overflow(result, digit, &result);
  };
  for (size_t i = 0; i < value.size(); ++i) {
    if (i == point) continue;
    if (!is_digit(value[i]) || (wanted > 0 && !push(10, value[i] - '0'))) return std::nullopt;
    if (wanted-- == 0 && value[i] >= '5' && !push(1, 1)) return std::nullopt;
  }
  for (; wanted > 0 && result != 0; --wanted) {
    if (!push(10, 0)) return std::nullopt;
  }
  return is_negative ? -result : result;
}

std::string unescape(std::string_view inside) {
  std::string text;
  for (size_t slash = 0; (slash = inside.find('\\')) != std::string_view::npos;) {
    text += inside.substr(0, slash);
    inside.remove_prefix(slash);
    if (inside[1] != 'u') {
      text += kEscapedBytes[kEscapeLetters.find(inside[1])];
      inside.remove_prefix(2);
      continue;
    }
    uint32_t code = hex4(&inside[2]).value_or(kReplacement);
    inside.remove_prefix(6);
    const uint32_t low = inside.starts_with("\\u") ? hex4(&inside[2]).value_or(0) : 0;
    if (code >> 10U == 0x36 && low >> 10U == 0x37) {
      code = 0x10000 + ((code & 0x3ffU) << 10U | (low & 0x3ffU));
      inside.remove_prefix(6);
    }
    io::append_utf8(text, static_cast<int32_t>(code >> 11U == 0x1b ? kReplacement : code));
  }
  return text += inside;
}

std::string to_text(std::string_view value) {
  return value.starts_with('"') ? unescape(value.substr(1, value.size() - 2)) : std::string(value);
}

std::vector<std::string_view> items(std::string_view array) {
  std::vector<std::string_view> found;
  if (!array.starts_with('[')) return found;
  found.reserve(16);
  for (const char* at = skip_space(array.data() + 1); *at != ']';) found.push_back(take(at));
  return found;
}

std::vector<Member> members(std::string_view object) {
  std::vector<Member> found;
  if (!object.starts_with('{')) return found;
  found.reserve(8);
  for (const char* at = skip_space(object.data() + 1); *at != '}';) {
    const std::string_view key = take(at);
    found.push_back({key.substr(1, key.size() - 2), take(at)});
  }
  return found;
}

std::string_view member(std::string_view object, std::string_view key) {
  for (const Member& candidate : members(object)) {
    if (candidate.key == key) return candidate.value;
  }
  return {};
}

void append_string(std::string& out, std::string_view text) {
  const auto is_plain = [](uint8_t byte) {
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
  };
  out += '"';
  for (;;) {
    const size_t plain = std::find_if_not(text.begin(), text.end(), is_plain) - text.begin();
    out.append(text.data(), plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const auto [bytes, code] = io::take_character(text);
    if (code < 0) {
      out += "\ufffd";
    } else if (code < ' ') {
      out += {'\\', 'u', '0', '0', "01"[code / 16], "0123456789abcdef"[code % 16]};
    } else {
      if (code < 0x80) out += '\\';
      out += bytes;
    }
  }
  out += '"';
}

}  // namespace opscope::json
