// What the processes that `opscope run` forks have in common.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <initializer_list>

namespace opscope::cli {

sigset_t signal_set(std::initializer_list<int> signals);

/// Forks a child that dies with this process, as it would have if it had been the one killed.
/// Throws std::system_error.
pid_t fork_with_death_signal();

/// Kills a child, and waits for it.
void kill_and_wait(pid_t child);

/// Closes the descriptors that came with exec, but for standard error. They are the program's, and
/// whoever is at the far end of one must notice when the program closes it.
void close_inherited_descriptors();
void close_descriptors_except(int kept);

}  // namespace opscope::cli
