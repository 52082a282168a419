#include "cli/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "trace/descriptor.h"

namespace opscope::cli {
namespace {

[[noreturn]] void fail(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

/// Forks a child that dies with this process, as it would have if it had been the one killed.
pid_t fork_dependent() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail("cannot start a process");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return child;
}

/// A signal sent to this process alone must be passed on; one sent to its whole group (Ctrl-C, a
/// job scheduler) has reached the program already, and a second would interrupt its clean-up.
/// Nothing in a signal says which it was, so an idle third member of the group is asked.
class Witness {
 public:
  Witness() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail("socketpair");
    line_ = trace::Descriptor(ends[0]);
    const trace::Descriptor far_end(ends[1]);
    pid_ = fork_dependent();
    if (pid_ != 0) return;
    line_.close();
    for (unsigned char signal = 0; read(far_end.get(), &signal, 1) == 1;) {
      const sigset_t asked = set_of({signal});
      const timespec patience{0, 20'000'000};
      const bool received = sigtimedwait(&asked, nullptr, &patience) == signal;
      if (write(far_end.get(), &received, 1) != 1) break;
    }
    _exit(0);
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] bool also_received(int signal) const {
    const auto asked = static_cast<unsigned char>(signal);
    bool received = false;
    return send(line_.get(), &asked, 1, MSG_NOSIGNAL) == 1 &&
           read(line_.get(), &received, 1) == 1 && received;
  }

 private:
  trace::Descriptor line_;
  pid_t pid_ = 0;
};

}  // namespace

void become(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  fail("cannot run " + command.front());
}

int supervise(const std::vector<std::string>& command) {
  const sigset_t watched =
      set_of({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM});
  sigset_t original;
  pthread_sigmask(SIG_BLOCK, &watched, &original);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);  // If ignored, the status would be lost.
  const Witness witness;
  const pid_t child = fork_dependent();
  if (child == 0) {
    std::signal(SIGCHLD, on_child);
    pthread_sigmask(SIG_SETMASK, &original, nullptr);
    try {
      become(command);
    } catch (const std::system_error& error) {
      std::fprintf(stderr, "opscope: %s\n", error.what());
      _exit(127);
    }
  }
  for (int status = 0;;) {
    const int signal = sigwaitinfo(&watched, nullptr);
    if (signal == SIGCHLD) {
      if (waitpid(child, &status, WNOHANG) == child) return status;
    } else if (signal > 0 && (!witness.also_received(signal) || getpgid(child) != getpgrp())) {
      kill(child, signal);
    }
  }
}

void exit_like(int wait_status) {
  std::fflush(nullptr);
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core{0, 0};  // Ours would overwrite the program's.
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  const sigset_t fatal = set_of({signal});
  pthread_sigmask(SIG_UNBLOCK, &fatal, nullptr);
  std::raise(signal);
  _exit(128 + signal);
}

}  // namespace opscope::cli
