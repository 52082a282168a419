#include "cli/group_signal_monitor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "cli/child_process.h"

namespace opscope::cli {
namespace {

struct SignalQuery {
  int signal;
  GroupSignalMonitor::Time deadline;
};

bool wait_for_signal(const SignalQuery& query) {
  const sigset_t asked = signal_set({query.signal});
  for (siginfo_t info;;) {
    const std::chrono::nanoseconds left = query.deadline - std::chrono::steady_clock::now();
    const timespec timeout{0, std::max<int64_t>(left.count(), 0)};
    if (sigtimedwait(&asked, &info, &timeout) == query.signal) {
      if (info.si_code != SI_USER || info.si_pid != getppid()) return true;
    } else if (errno != EINTR) {
      return false;
    }
  }
}

[[noreturn]] void serve_queries(int socket) {
  for (SignalQuery query{}; read(socket, &query, sizeof query) == sizeof query;) {
    const bool received = wait_for_signal(query);
    if (write(socket, &received, 1) != 1) break;
  }
  _exit(0);
}

}  // namespace

GroupSignalMonitor::GroupSignalMonitor(std::span<char*> own_arguments) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  socket_ = format::Descriptor(ends[0]);
  format::Descriptor child_end(ends[1]);
  pid_ = fork_with_death_signal();
  if (pid_ != 0) {
    // It dies a little after this process, so by then it must not hold the claim on the folder.
    child_end.close();
    char is_ready = 0;
    TEMP_FAILURE_RETRY(read(socket_.get(), &is_ready, 1));
    return;
  }
  prctl(PR_SET_NAME, "signal-monitor");
  for (char* argument : own_arguments) std::memset(argument, ' ', std::strlen(argument));
  socket_.close();
  close_descriptors_except(child_end.get());
  if (write(child_end.get(), "", 1) != 1) _exit(0);
  serve_queries(child_end.get());
}

GroupSignalMonitor::~GroupSignalMonitor() { kill_and_wait(pid_); }

bool GroupSignalMonitor::also_received(int signal, Time deadline) const {
  const SignalQuery query{signal, deadline};
  if (send(socket_.get(), &query, sizeof query, MSG_NOSIGNAL) != sizeof query) return false;
  // SIGSTOP to the group stops it too, and SIGCONT may then go to this process alone.
  constexpr int kPollIntervalMs = 50;
  for (pollfd answer{socket_.get(), POLLIN, 0}; poll(&answer, 1, kPollIntervalMs) <= 0;) {
    siginfo_t change{};
    waitid(P_PID, pid_, &change, WSTOPPED | WNOHANG);
    if (change.si_pid == pid_) kill(pid_, SIGCONT);
  }
  bool received = false;
  return read(socket_.get(), &received, 1) == 1 && received;
}

}  // namespace opscope::cli
