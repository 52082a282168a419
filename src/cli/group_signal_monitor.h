// A signal sent to `opscope run` alone must be passed on. One sent to its whole group (Ctrl-C, a
// job scheduler) has reached the program already, and a second would interrupt its clean-up.
// Nothing in a signal says which it was, so an idle third member of the group is asked.
#pragma once

#include <chrono>
#include <span>

#include "format/descriptor.h"

namespace opscope::cli {

class GroupSignalMonitor {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Call with every signal blocked. The monitor erases `own_arguments` from its copy of argv, so
  /// that `pkill` finds it when it finds the program, and not when it finds opscope alone.
  explicit GroupSignalMonitor(std::span<char*> own_arguments);
  GroupSignalMonitor(const GroupSignalMonitor&) = delete;
  GroupSignalMonitor& operator=(const GroupSignalMonitor&) = delete;
  ~GroupSignalMonitor();

  /// Whether it has got this signal too, or does before `deadline`.
  [[nodiscard]] bool also_received(int signal, Time deadline) const;

 private:
  format::Descriptor socket_;
  pid_t pid_ = 0;
};

}  // namespace opscope::cli
