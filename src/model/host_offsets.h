// Puts the processes of several machines on one clock.
#pragma once

#include "model/process.h"

namespace opscope {

struct HostOffsets {
  std::map<std::string, int64_t> ahead_ns;  // Of the clock of the first rank's host.

  /// As Process::unix_offset_ns, but by that clock.
  [[nodiscard]] int64_t unix_offset_ns(const Process& process) const {
    const auto found = ahead_ns.find(process.host);
    return process.unix_offset_ns - (found == ahead_ns.end() ? 0 : found->second);
  }
};

}  // namespace opscope
