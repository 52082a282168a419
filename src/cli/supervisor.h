// Runs a program as a child that sees the same signals as it would on its own.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace opscope::cli {

/// Returns the child's wait status. From then on, the signals that ask a process to end do so, and
/// those that only the program could have had a use for stay blocked. `own_arguments` is the part
/// of argv that is not the program's.
int supervise(const std::vector<std::string>& command, std::span<char*> own_arguments);

/// Replaces this process. Throws std::system_error if it cannot.
[[noreturn]] void exec_command(const std::vector<std::string>& command);

/// Ends this process as the child ended: with its exit code, or by its signal.
[[noreturn]] void exit_with_wait_status(int wait_status);

}  // namespace opscope::cli
