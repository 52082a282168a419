// What the terminal can show, and text that is fitted to its width.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/unicode.h"

namespace opscope::render {

using io::printable;

struct Terminal {
  size_t columns = 0;  // Zero for no limit.
  bool color = false;

  /// Honours COLUMNS, NO_COLOR, FORCE_COLOR and TERM=dumb.
  static Terminal detect(int fd);
};

// These take printable text.
size_t display_width(std::string_view text);
/// Cuts the middle out, since both ends of a name tell it from others.
std::string shorten(std::string_view text, size_t width);
/// Breaks at spaces. A width of zero leaves one line.
std::vector<std::string> wrap(std::string_view text, size_t width);

}  // namespace opscope::render
