// Why calls run eagerly. The code that finds a trace unusable throws one.
#pragma once

#include <c10/util/Exception.h>

#include <string>

namespace opscope::replay {

struct FallbackReason {
  std::string reason;
  std::string source = {};
  bool is_transient = false;  // It may be a matter of the first call alone, such as a lazy set-up.
};

/// The first line of its message.
inline std::string summary_of(const std::exception& error) {
  const auto* torchs = dynamic_cast<const c10::Error*>(&error);
  const std::string text = torchs != nullptr ? torchs->what_without_backtrace() : error.what();
  return text.substr(0, text.find('\n'));
}

}  // namespace opscope::replay
