// Runs a program as a child that sees the same signals as it would on its own.
#pragma once

#include <string>
#include <vector>

namespace opscope::cli {

/// Returns the child's wait status. Signals stay blocked afterwards, so that a second Ctrl-C does
/// not cut the closing report short.
int supervise(const std::vector<std::string>& command);

/// Replaces this process. Throws std::system_error if it cannot.
[[noreturn]] void become(const std::vector<std::string>& command);

/// Ends this process as the child ended: with its exit code, or by its signal.
[[noreturn]] void exit_like(int wait_status);

}  // namespace opscope::cli
