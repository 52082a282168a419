#include "render/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <cwchar>

namespace opscope::render {
namespace {

struct Character {
  std::string_view bytes;
  wchar_t code = 0;
  int width = -1;  // Negative for one that cannot be shown.
  bool is_utf8 = false;
};

/// Splits UTF-8 with the C library, whatever the program's own locale is.
std::vector<Character> characters(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  std::vector<Character> all;
  while (!text.empty()) {
    Character next;
    std::mbstate_t state{};
    // NOLINTNEXTLINE(concurrency-mt-unsafe): it is safe with a state of its own.
    const size_t size = std::mbrtowc(&next.code, text.data(), text.size(), &state);
    const bool valid = size != 0 && size <= text.size() && next.code <= 0x10ffff;
    next.bytes = text.substr(0, valid ? size : 1);
    next.is_utf8 = valid || size == 0;
    if (valid) next.width = wcwidth(next.code);
    // Characters newer than the C library are emoji, as a rule.
    if (valid && next.width < 0 && next.code >= 0x1f000) next.width = 2;
    if (!valid) next.code = static_cast<unsigned char>(text.front());
    all.push_back(next);
    text.remove_prefix(next.bytes.size());
  }
  uselocale(before);
  return all;
}

bool overrides_direction(wchar_t code) {
  return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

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

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
    return std::string(text);
  }
  std::string out;
  for (const Character& character : characters(text)) {
    const auto code = std::bit_cast<uint32_t>(character.code);
    if (character.width >= 0 && !overrides_direction(character.code)) {
      out += character.bytes;
    } else {
      out += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
  }
  return out;
}

std::string valid_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) {
    return std::string(text);
  }
  std::string out;
  for (const Character& character : characters(text)) {
    out += character.is_utf8 ? character.bytes : "\ufffd";
  }
  return out;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  for (const Character& character : characters(text)) width += std::max(character.width, 0);
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  const std::vector<Character> all = characters(text);
  const auto bytes_that_fit = [](auto next, int room) {
    size_t bytes = 0;
    for (; (room -= next->width) >= 0; ++next) bytes += next->bytes.size();
    return bytes;
  };
  const int room = std::max(0, static_cast<int>(width) - 1);
  return fmt::format("{}…{}", text.substr(0, bytes_that_fit(all.begin(), room / 3)),
                     text.substr(text.size() - bytes_that_fit(all.rbegin(), room - room / 3)));
}

std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  size_t used = 0;
  for (const Character& character : characters(text)) {
    const auto needed = static_cast<size_t>(std::max(character.width, 0));
    if (width != 0 && used + needed > width) {
      const size_t space = character.code == L' ' ? std::string::npos : lines.back().rfind(' ');
      const std::string carried = space == std::string::npos ? "" : lines.back().substr(space + 1);
      lines.back().resize(std::min(space, lines.back().size()));
      lines.push_back(carried);
      used = display_width(carried);
      if (character.code == L' ') continue;
    }
    lines.back() += character.bytes;
    used += needed;
  }
  return lines;
}

}  // namespace opscope::render
