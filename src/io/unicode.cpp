#include "io/unicode.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace opscope::io {
namespace {

bool is_printable(int32_t code) {
  switch (utf8proc_category(code)) {
    case UTF8PROC_CATEGORY_CC:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP:
      return false;
    case UTF8PROC_CATEGORY_CN:
      return code >= 0x1f000;  // Characters newer than the library are emoji, as a rule.
    default:
      const bool overrides_direction =
          (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
      return !overrides_direction;
  }
}

bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

}  // namespace

size_t Character::width() const { return is_valid() ? utf8proc_charwidth(code) : 0; }

Character take_character(std::string_view& text) {
  Character first;
  const utf8proc_ssize_t size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                                 std::ssize(text), &first.code);
  first.bytes = text.substr(0, size > 0 ? size : 1);
  text.remove_prefix(first.bytes.size());
  return first;
}

void append_utf8(std::string& out, int32_t code) {
  std::array<uint8_t, 4> bytes = {};
  out.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

std::string valid_utf8(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const Character character = take_character(text);
    out += character.is_valid() ? character.bytes : "\ufffd";
  }
  return out;
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const Character character = take_character(text);
    if (character.is_valid() && is_printable(character.code)) {
      out += character.bytes;
    } else {
      const int code =
          character.is_valid() ? character.code : static_cast<uint8_t>(character.bytes[0]);
      out += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
  }
  return out;
}

}  // namespace opscope::io
