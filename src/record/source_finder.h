// How the recorder asks a language's runtime which line the calling thread is on.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::record {

struct SourceLine {
  uint64_t fingerprint = 0;  // Zero if no line of the user's is running.
  void* code = nullptr;
  int offset = 0;
};

/// Called from inside operators, so these may take no lock of the runtime's.
struct SourceFinder {
  /// Stays the same for as long as the thread runs no further code of that language.
  uint64_t (*position)();
  SourceLine (*users_line)();
  /// "file:line", while that line is still running.
  std::string (*text)(const SourceLine& line);
};

}  // namespace opscope::record
