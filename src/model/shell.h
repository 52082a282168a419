// For the commands that opscope suggests.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace opscope {

/// The text as one word of a shell, in quotes if it needs them.
inline std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_.:/-").find(letter) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

}  // namespace opscope
