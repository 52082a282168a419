// Finds the calls of a device's runtime in which the CPU was blocked.
#pragma once

#include <deque>
#include <optional>

#include "analysis/analysis.h"

namespace opscope::analysis {

enum class WaitCause : uint8_t { kSynchronization, kCopy, kAllocation, kFullQueue };
inline constexpr std::array<std::string_view, 4> kWaitCauseNames = {"synchronization", "copy",
                                                                    "allocation", "full queue"};

struct DeviceWait {
  WaitCause cause;
  NameIndex call;
  int64_t start_ns;
  int64_t end_ns;
};

/// Some calls block by their nature, and others only as their work shows. No call is found twice.
/// The thread, module and operator of a wait are those of the event that gave it.
class DeviceWaitFinder {
 public:
  std::optional<DeviceWait> add_span(const Process& process, const Event& span);
  std::optional<DeviceWait> add_work(const Process& process, const Event& work);

 private:
  struct Stream {
    std::deque<int64_t> ends_ns;  // Of its work that had not ended at its latest launch.
    int64_t launch_start_ns = INT64_MIN;
  };

  std::optional<WaitCause> cause_of_call(const Process& process, NameIndex name);

  std::vector<std::optional<std::optional<WaitCause>>> causes_;  // By name.
  std::map<std::pair<uint32_t, uint64_t>, Stream> streams_;
  std::map<uint32_t, int64_t> blocked_until_ns_;  // By thread.
};

}  // namespace opscope::analysis
