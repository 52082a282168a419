#include "record/standard_error.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace opscope::record {
namespace {

// A stream that was inherited, or redirected with dup2(), stays open across exec. The files that
// Python and most libraries open do not.
bool is_standard_error_open() { return fcntl(STDERR_FILENO, F_GETFD) == 0; }

const bool g_started_with_standard_error = is_standard_error_open();

}  // namespace

bool has_standard_error() noexcept {
  return g_started_with_standard_error && is_standard_error_open();
}

void warn(std::string_view message) noexcept {
  if (!has_standard_error()) return;
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts = {part("opscope: "), part(message), part("\n")};
  sigset_t raised;
  sigset_t original;
  sigemptyset(&raised);
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaddset(&raised, signal);
  pthread_sigmask(SIG_BLOCK, &raised, &original);
  if (writev(STDERR_FILENO, parts.data(), parts.size()) < 0 && (errno == EPIPE || errno == EFBIG)) {
    const timespec at_once{};
    sigtimedwait(&raised, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
}

}  // namespace opscope::record
