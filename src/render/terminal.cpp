#include "render/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace opscope::render {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

}  // namespace

Terminal Terminal::detect(int fd) {
  Terminal terminal;
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) == 0) terminal.columns = size.ws_col;
  const std::string_view columns = environment("COLUMNS");
  std::from_chars(columns.data(), columns.data() + columns.size(), terminal.columns);
  const bool capable = isatty(fd) != 0 && environment("TERM") != "dumb";
  terminal.color =
      environment("NO_COLOR").empty() && (capable || !environment("FORCE_COLOR").empty());
  return terminal;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += io::take_character(text).width();
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  std::vector<io::Character> all;
  for (std::string_view rest = text; !rest.empty();) all.push_back(io::take_character(rest));
  const auto bytes_that_fit = [](auto next, size_t room) {
    size_t bytes = 0;
    for (size_t used = 0; (used += next->width()) <= room; ++next) bytes += next->bytes.size();
    return bytes;
  };
  const size_t room = std::max<size_t>(width, 1) - 1;
  return fmt::format("{}…{}", text.substr(0, bytes_that_fit(all.begin(), room / 3)),
                     text.substr(text.size() - bytes_that_fit(all.rbegin(), room - room / 3)));
}

std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  size_t used = 0;
  while (!text.empty()) {
    const io::Character character = io::take_character(text);
    const size_t needed = character.width();
    if (width != 0 && used + needed > width) {
      const size_t space = character.code == ' ' ? std::string::npos : lines.back().rfind(' ');
      const std::string carried = space == std::string::npos ? "" : lines.back().substr(space + 1);
      lines.back().resize(std::min(space, lines.back().size()));
      lines.push_back(carried);
      used = display_width(carried);
      if (character.code == ' ') continue;
    }
    lines.back() += character.bytes;
    used += needed;
  }
  return lines;
}

}  // namespace opscope::render
