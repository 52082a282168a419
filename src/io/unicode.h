// Text that is safe to print, and how wide its characters are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope::io {

/// One character, or one byte that is not UTF-8.
struct Character {
  std::string_view bytes;
  int32_t code = -1;  // Negative for such a byte.

  [[nodiscard]] bool is_valid() const { return code >= 0; }
  /// In a terminal's columns.
  [[nodiscard]] size_t width() const;
};

/// Removes the first character from a text that is not empty.
Character take_character(std::string_view& text);

void append_utf8(std::string& out, int32_t code);

/// Bytes that are not UTF-8 become U+FFFD.
std::string valid_utf8(std::string_view text);

/// Spells out control characters, direction overrides and invalid UTF-8, as in "\x1b".
std::string printable(std::string_view text);

}  // namespace opscope::io
