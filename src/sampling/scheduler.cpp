#include "sampling/scheduler.h"

#include <sched.h>
#include <sys/syscall.h>

#include <charconv>
#include <filesystem>
#include <sstream>
#include <vector>

#include "format/descriptor.h"

namespace opscope::sampling {
namespace {

namespace fs = std::filesystem;

/// Empty if it cannot be read.
std::string read_small_file(const std::string& path) {
  const format::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 2048> text;
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::string read_thread_file(uint32_t os_thread, const char* name) {
  return read_small_file("/proc/self/task/" + std::to_string(os_thread) + "/" + name);
}

/// Zero if there is no such number.
int64_t number_after(std::string_view text, std::string_view mark, int base = 10) {
  int64_t number = 0;
  const size_t at = text.find(mark);
  if (at != std::string_view::npos) {
    std::from_chars(text.data() + at + mark.size(), text.data() + text.size(), number, base);
  }
  return number;
}

/// For either version of cgroups. Zero if it has no quota.
uint64_t read_quota_millicores(const fs::path& cgroup) {
  std::string both = read_small_file(cgroup / "cpu.max");
  if (both.empty()) {
    both = read_small_file(cgroup / "cpu.cfs_quota_us") + " " +
           read_small_file(cgroup / "cpu.cfs_period_us");
  }
  const int64_t quota_us = number_after(both, "");
  const int64_t period_us = number_after(both, " ");
  return quota_us > 0 && period_us > 0 ? quota_us * 1000 / period_us : 0;
}

/// The folders of this process's cgroup for a controller and of its ancestors, the innermost first.
/// Some may not exist, since a container has its own cgroup mounted as the root.
std::vector<fs::path> list_cgroups(const std::string& controller, const CgroupFiles& files) {
  std::vector<fs::path> folders;
  std::istringstream lines(read_small_file(files.list));
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      folders.push_back(fs::path(files.mount) / controllers / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

/// A thread that hardly runs, such as a timer, may be allowed cores that the job's work is not.
int count_cores_of_busy_threads(const std::map<uint32_t, int64_t>& wanted_ns) {
  int64_t most_ns = 0;
  for (const auto& entry : wanted_ns) most_ns = std::max(most_ns, entry.second);
  cpu_set_t all_cores{};
  for (const auto& [os_thread, ns] : wanted_ns) {
    if (ns < most_ns / 5) continue;
    cpu_set_t cores{};
    sched_getaffinity(static_cast<pid_t>(os_thread), sizeof cores, &cores);
    CPU_OR(&all_cores, &all_cores, &cores);
  }
  return CPU_COUNT(&all_cores);
}

}  // namespace

int64_t read_oom_kills(const CgroupFiles& files) {
  for (const fs::path& cgroup : list_cgroups("memory", files)) {
    const std::string events =
        read_small_file(cgroup / "memory.events") + read_small_file(cgroup / "memory.oom_control");
    if (!events.empty()) return number_after(events, "oom_kill ");
  }
  return 0;
}

std::optional<int64_t> read_thread_cpu_ns(uint32_t os_thread) {
  // What pthread_getcpuclockid() gives, which would read a thread's memory that may be gone.
  const auto clock = static_cast<clockid_t>(~os_thread << 3U | 6U);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

std::optional<SystemCall> read_system_call(uint32_t os_thread) {
  const std::string text = read_thread_file(os_thread, "syscall");
  if (text.empty()) return std::nullopt;
  const bool is_futex = number_after(text, "") == SYS_futex;
  return SystemCall{!text.starts_with("running"),
                    is_futex ? static_cast<uintptr_t>(number_after(text, " 0x", 16)) : 0};
}

void request_short_time_slice() {
  struct {  // The kernel's sched_attr, which older C libraries lack.
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  attributes.runtime_ns = 100'000;  // The shortest. Linux heeds it from 6.12 on.
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

CpuUsageReader::CpuUsageReader(const CgroupFiles& files) {
  for (const fs::path& cgroup : list_cgroups("cpu", files)) {
    const uint64_t quota = read_quota_millicores(cgroup);
    if (quota != 0 && (quota_millicores_ == 0 || quota < quota_millicores_)) {
      quota_millicores_ = quota;
      statistics_path_ = cgroup / "cpu.stat";
    }
  }
}

int64_t CpuUsageReader::read_throttled_ns() const {
  if (statistics_path_.empty()) return 0;
  const std::string text = read_small_file(statistics_path_);
  return number_after(text, "throttled_usec ") * 1000 + number_after(text, "throttled_time ");
}

std::optional<format::CpuUsageRecord> CpuUsageReader::read(int64_t now_ns) {
  format::CpuUsageRecord usage{.quota_millicores = quota_millicores_};
  std::map<uint32_t, ThreadTimes> earlier = std::exchange(threads_, {});
  std::map<uint32_t, int64_t> wanted_ns;
  std::error_code error;
  for (fs::directory_iterator task("/proc/self/task", error), end; !error && task != end;
       task.increment(error)) {
    const auto os_thread = static_cast<uint32_t>(number_after(task->path().native(), "task/"));
    const ThreadTimes before = earlier[os_thread];
    ThreadTimes& now = threads_[os_thread] = before;
    now.cpu_ns = read_thread_cpu_ns(os_thread).value_or(before.cpu_ns);
    if (now.cpu_ns <= before.cpu_ns) continue;
    now.queued_ns = number_after(read_thread_file(os_thread, "schedstat"), " ");
    const uint64_t queued_ns = std::max<int64_t>(0, now.queued_ns - before.queued_ns);
    usage.cpu_ns.value += now.cpu_ns - before.cpu_ns;
    usage.queued_ns.value += queued_ns;
    usage.longest_queued_ns = std::max<uint64_t>(usage.longest_queued_ns, queued_ns);
    wanted_ns[os_thread] = now.cpu_ns - before.cpu_ns + static_cast<int64_t>(queued_ns);
  }
  usage.cores = count_cores_of_busy_threads(wanted_ns);
  const int64_t throttled_before_ns = std::exchange(throttled_ns_, read_throttled_ns());
  usage.throttled_ns = std::max<int64_t>(0, throttled_ns_ - throttled_before_ns);
  const int64_t since_ns = std::exchange(last_ns_, now_ns);
  usage.duration_ns = now_ns - since_ns;
  if (since_ns == 0 || 50 * (usage.cpu_ns + usage.queued_ns) < usage.duration_ns)
    return std::nullopt;
  return usage;
}

}  // namespace opscope::sampling
