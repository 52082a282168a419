// What Linux tells of the scheduling of this process's threads, and of the limits of its cgroup.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "format/records.h"

namespace opscope::sampling {

/// Nothing once the thread has ended.
std::optional<int64_t> read_thread_cpu_ns(uint32_t os_thread);

struct SystemCall {
  bool is_blocked = false;
  uintptr_t futex = 0;  // The address that it waits on, if it is such a wait.
};

/// What the thread is doing now. Nothing if the system does not say.
std::optional<SystemCall> read_system_call(uint32_t os_thread);

/// Has the calling thread run as soon as it wakes. Otherwise, on a busy core, it would wait until
/// the program's thread blocks, and see that thread blocked too often.
void request_short_time_slice();

struct CgroupFiles {
  std::string list = "/proc/self/cgroup";
  std::string mount = "/sys/fs/cgroup";
};

/// How many processes of this one's cgroup the kernel has ever killed for lack of memory.
int64_t read_oom_kills(const CgroupFiles& files = {});

class CpuUsageReader {
 public:
  explicit CpuUsageReader(const CgroupFiles& files = {});

  /// Since the previous call. Nothing at the first, and nothing if the threads have hardly run.
  std::optional<format::CpuUsageRecord> read(int64_t now_ns);
  /// The next call is a first one again.
  void restart() { last_ns_ = 0; }

 private:
  struct ThreadTimes {
    int64_t cpu_ns = 0;
    int64_t queued_ns = 0;
  };

  [[nodiscard]] int64_t read_throttled_ns() const;

  std::string statistics_path_;  // Of the cgroup with the lowest quota.
  uint64_t quota_millicores_ = 0;
  std::map<uint32_t, ThreadTimes> threads_;
  int64_t throttled_ns_ = 0;
  int64_t last_ns_ = 0;
};

}  // namespace opscope::sampling
