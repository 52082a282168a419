#include "io/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>

namespace opscope::io {
namespace {

using SteadyClock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kLongestShownName = 40;

struct ProgressLine {
  std::mutex mutex;
  SteadyClock::time_point due;
  SteadyClock::time_point last_use;
  size_t users = 0;
  const Progress* owner = nullptr;
} g_line;

void draw(std::string_view text) {
  const std::string line = fmt::format("\r{}\x1b[K", text);
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

Progress::Progress(std::string file_name)
    : file_name_(std::move(file_name)), is_wanted_(isatty(STDERR_FILENO) != 0) {
  if (!is_wanted_) return;
  std::replace_if(
      file_name_.begin(), file_name_.end(), [](char byte) { return byte < ' ' || byte > '~'; },
      '?');
  if (file_name_.size() > kLongestShownName) {
    file_name_.replace(0, file_name_.size() - kLongestShownName, "...");
  }
  const std::scoped_lock lock(g_line.mutex);
  // A folder of small files is long work too.
  const bool carries_on = g_line.users++ > 0 || SteadyClock::now() - g_line.last_use < 50ms;
  if (!carries_on) g_line.due = SteadyClock::now() + 500ms;
}

Progress::~Progress() {
  if (!is_wanted_) return;
  const std::scoped_lock lock(g_line.mutex);
  --g_line.users;
  g_line.last_use = SteadyClock::now();
  if (g_line.owner != this) return;
  g_line.owner = nullptr;
  draw("");
}

void Progress::show(std::string_view verb, double share) {
  if (!is_wanted_) return;
  const std::scoped_lock lock(g_line.mutex);
  if ((g_line.owner != nullptr && g_line.owner != this) || SteadyClock::now() < g_line.due) return;
  g_line.owner = this;
  g_line.due = SteadyClock::now() + 100ms;
  draw(fmt::format("{} {}: {:.0f}%", verb, file_name_, share * 100));
}

}  // namespace opscope::io
