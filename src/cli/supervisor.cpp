#include "cli/supervisor.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdio>
#include <fstream>
#include <system_error>
#include <thread>

#include "cli/child_process.h"
#include "cli/group_signal_monitor.h"

namespace opscope::cli {
namespace {

using namespace std::chrono_literals;

// A scheduler may signal a job's processes one after the other.
constexpr auto kMonitorTimeout = 20ms;

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

/// Those that are pending, in order. With `waits`, at least one.
std::vector<siginfo_t> take_signals(bool waits) {
  const sigset_t all = all_signals();
  const timespec at_once{};
  std::vector<siginfo_t> taken;
  for (siginfo_t info;;) {
    const bool must_wait = waits && taken.empty();
    if (sigtimedwait(&all, &info, must_wait ? nullptr : &at_once) > 0) {
      taken.push_back(info);
    } else if (!must_wait) {
      return taken;
    }
  }
}

/// Lets the signal's default action happen, though the signal is blocked.
void raise_by_default(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  const sigset_t raised = signal_set({signal});
  pthread_sigmask(SIG_UNBLOCK, &raised, nullptr);
  pthread_sigmask(SIG_BLOCK, &raised, nullptr);
}

[[noreturn]] void exit_by_signal(int signal) {
  const rlimit no_core{0, 0};  // Ours would overwrite the program's.
  setrlimit(RLIMIT_CORE, &no_core);
  raise_by_default(signal);
  _exit(128 + signal);  // A container's first process has no default actions.
}

bool is_stopped(pid_t process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line, '\0');
  const size_t name_end = line.rfind(')');
  return name_end == std::string::npos || line.compare(name_end, 3, ") T") == 0;
}

[[noreturn]] void continue_parent_with_program(pid_t program) {
  for (;;) {
    std::this_thread::sleep_for(100ms);
    if (!is_stopped(program)) kill(getppid(), SIGCONT);
  }
}

/// Stops this process as the program has stopped, which is how a shell learns of it. The program
/// may be continued or killed by its own id, so another child looks out for that. Returns its id.
pid_t stop_with_program(pid_t program, int signal) {
  const pid_t watcher = fork_with_death_signal();
  if (watcher == 0) continue_parent_with_program(program);
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGCONT) == 0) raise_by_default(signal);
  kill_and_wait(watcher);
  return watcher;
}

/// Returns the program's wait status.
int forward_signals(pid_t program, const GroupSignalMonitor& monitor) {
  for (pid_t watcher = -1;;) {
    const std::vector<siginfo_t> signals = take_signals(true);
    const auto deadline = std::chrono::steady_clock::now() + kMonitorTimeout;
    for (const siginfo_t& info : signals) {
      const int signal = info.si_signo;
      if (signal == SIGCHLD && info.si_code > 0) continue;  // From the kernel, about a child.
      if (info.si_code == SI_USER && info.si_pid == watcher) continue;
      if (info.si_code == SI_QUEUE) {  // It has a value, and cannot have been sent to a group.
        sigqueue(program, signal, info.si_value);
      } else if (!monitor.also_received(signal, deadline) || getpgid(program) != getpgrp()) {
        kill(program, signal);
      }
    }
    int status = 0;
    if (waitpid(program, &status, WNOHANG | WUNTRACED) != program) continue;
    if (!WIFSTOPPED(status)) return status;
    try {
      watcher = stop_with_program(program, WSTOPSIG(status));
    } catch (const std::system_error&) {
      // With no process to spare, only the program stops.
    }
  }
}

void allow_interruption(const sigset_t& blocked_at_start) {
  take_signals(false);  // They were meant for the program.
  sigset_t allowed = signal_set({SIGTSTP});
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    const bool is_ignored = std::signal(signal, exit_by_signal) == SIG_IGN;
    if (!is_ignored && sigismember(&blocked_at_start, signal) == 0) sigaddset(&allowed, signal);
  }
  pthread_sigmask(SIG_UNBLOCK, &allowed, nullptr);
}

}  // namespace

void exec_command(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + command.front());
}

int supervise(const std::vector<std::string>& command, std::span<char*> own_arguments) {
  const sigset_t all = all_signals();
  sigset_t original;
  pthread_sigmask(SIG_BLOCK, &all, &original);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);  // If ignored, the status would be lost.
  const GroupSignalMonitor monitor(own_arguments);
  const pid_t child = fork_with_death_signal();
  if (child == 0) {
    std::signal(SIGCHLD, on_child);
    pthread_sigmask(SIG_SETMASK, &original, nullptr);
    try {
      exec_command(command);
    } catch (const std::system_error& error) {
      std::fprintf(stderr, "opscope: %s\n", error.what());
      _exit(127);
    }
  }
  close_inherited_descriptors();
  const int status = forward_signals(child, monitor);
  allow_interruption(original);
  return status;
}

void exit_with_wait_status(int wait_status) {
  std::fflush(nullptr);
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  exit_by_signal(WTERMSIG(wait_status));
}

}  // namespace opscope::cli
