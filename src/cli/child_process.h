// What the processes that `opscope run` forks have in common.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <initializer_list>

namespace opscope::cli {

sigset_t set_of(std::initializer_list<int> signals);

/// Forks a child that dies with this process, as it would have if it had been the one killed.
/// Throws std::system_error.
pid_t fork_dependent();

/// Kills a child, and waits for it.
void end_child(pid_t child);

/// Closes the descriptors that came with exec, but for standard error. They are the program's, and
/// whoever is at the far end of one must notice when the program closes it.
void close_inherited_descriptors();

}  // namespace opscope::cli
