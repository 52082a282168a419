// Text that is safe to print, and how wide it is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::render {

struct Terminal {
  size_t columns = 0;  // Zero for no limit.
  bool color = false;

  /// Honours COLUMNS, NO_COLOR, FORCE_COLOR and TERM=dumb.
  static Terminal detect(int fd);
};

/// Spells out control characters, direction overrides and invalid UTF-8, as in "\x1b".
std::string printable(std::string_view text);

/// Bytes that are not UTF-8 become U+FFFD.
std::string valid_utf8(std::string_view text);

// These take printable text.
size_t display_width(std::string_view text);
/// Cuts the middle out, since both ends of a name tell it from others.
std::string shorten(std::string_view text, size_t width);
/// Breaks at spaces. A width of zero leaves one line.
std::vector<std::string> wrap(std::string_view text, size_t width);

}  // namespace opscope::render
