#include "cli/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

namespace opscope::cli {
namespace {

std::vector<int> open_descriptors() {
  std::vector<int> all;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    all.push_back(std::stoi(entry.path().filename()));
  }
  return all;
}

}  // namespace

sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

pid_t fork_with_death_signal() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return child;
}

void kill_and_wait(pid_t child) {
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

void close_inherited_descriptors() {
  for (const int fd : open_descriptors()) {
    if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0) close(fd);
  }
}

void close_descriptors_except(int kept) {
  for (const int fd : open_descriptors()) {
    if (fd != kept) close(fd);
  }
}

}  // namespace opscope::cli
