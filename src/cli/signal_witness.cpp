#include "cli/signal_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "cli/child_process.h"

namespace opscope::cli {
namespace {

struct Question {
  int signal;
  SignalWitness::Time deadline;
};

bool wait_for_signal(const Question& question) {
  const sigset_t asked = set_of({question.signal});
  for (siginfo_t info;;) {
    const std::chrono::nanoseconds left = question.deadline - std::chrono::steady_clock::now();
    const timespec patience{0, std::max<int64_t>(left.count(), 0)};
    if (sigtimedwait(&asked, &info, &patience) == question.signal) {
      if (info.si_code != SI_USER || info.si_pid != getppid()) return true;
    } else if (errno != EINTR) {
      return false;
    }
  }
}

[[noreturn]] void answer_questions(int socket) {
  for (Question question{}; read(socket, &question, sizeof question) == sizeof question;) {
    const bool received = wait_for_signal(question);
    if (write(socket, &received, 1) != 1) break;
  }
  _exit(0);
}

}  // namespace

SignalWitness::SignalWitness(std::span<char*> own_words) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  socket_ = format::Descriptor(ends[0]);
  const format::Descriptor far_end(ends[1]);
  pid_ = fork_dependent();
  if (pid_ != 0) return;
  prctl(PR_SET_NAME, "signal-witness");
  for (char* word : own_words) std::memset(word, ' ', std::strlen(word));
  socket_.close();
  close_inherited_descriptors();
  answer_questions(far_end.get());
}

SignalWitness::~SignalWitness() { end_child(pid_); }

bool SignalWitness::also_received(int signal, Time deadline) const {
  const Question question{signal, deadline};
  if (send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL) != sizeof question)
    return false;
  // SIGSTOP to the group stops it too, and SIGCONT may then go to this process alone.
  constexpr int kLookAgainMs = 50;
  for (pollfd answer{socket_.get(), POLLIN, 0}; poll(&answer, 1, kLookAgainMs) <= 0;) {
    siginfo_t change{};
    waitid(P_PID, pid_, &change, WSTOPPED | WNOHANG);
    if (change.si_pid == pid_) kill(pid_, SIGCONT);
  }
  bool received = false;
  return read(socket_.get(), &received, 1) == 1 && received;
}

}  // namespace opscope::cli
