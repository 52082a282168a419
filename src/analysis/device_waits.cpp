#include "analysis/device_waits.h"

#include <utility>

namespace opscope::analysis {
namespace {

// A launch that finds room takes 5 to 15 microseconds.
constexpr int64_t kLongestFreeLaunchNs = 50'000;
constexpr size_t kMostQueuedWork = size_t{1} << 16U;

bool has_any(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [name](auto it) { return name.find(it) != name.npos; });
}

std::optional<WaitCause> cause_by_name(std::string_view call) {
  if (has_any(call, {"Synchronize", "synchronize"})) return WaitCause::kSynchronization;
  if (has_any(call, {"Async", "Graph"})) return std::nullopt;
  if (has_any(call, {"Memcpy"})) return WaitCause::kCopy;
  if (has_any(call, {"Malloc", "MemAlloc", "HostAlloc", "Free", "HostRegister", "HostUnregister",
                     "MemCreate", "MemMap", "MemUnmap", "MemRelease", "MemSetAccess"})) {
    return WaitCause::kAllocation;
  }
  return std::nullopt;
}

// ROCm's names say "Host" for pinned and pageable memory alike.
bool copy_blocks(std::string_view name, const Event& copy) {
  return has_any(name, {"Pageable"}) ||
         (has_any(name, {"Host"}) && copy.work.launch_end_ns >= copy.end_ns);
}

}  // namespace

std::optional<WaitCause> DeviceWaitFinder::cause_of_call(const Process& process, NameIndex name) {
  auto& known = grown_to(causes_, name);
  return known ? *known : known.emplace(cause_by_name(process.names[name]));
}

std::optional<DeviceWait> DeviceWaitFinder::add_span(const Process& process, const Event& span) {
  if (span.kind != EventKind::kRuntime) return std::nullopt;
  const std::optional<WaitCause> cause = cause_of_call(process, span.id);
  if (!cause) return std::nullopt;
  // A call of the runtime may hold one of the driver.
  int64_t& until_ns = blocked_until_ns_.try_emplace(span.thread, INT64_MIN).first->second;
  if (span.end_ns <= until_ns) return std::nullopt;
  until_ns = span.end_ns;
  return DeviceWait{*cause, span.id, span.start_ns, span.end_ns};
}

std::optional<DeviceWait> DeviceWaitFinder::add_work(const Process& process, const Event& work) {
  Stream& stream = streams_[{work.work.device, work.work.stream}];
  std::deque<int64_t>& ends_ns = stream.ends_ns;
  const int64_t start_ns = work.work.launch_start_ns;
  const int64_t end_ns = work.work.launch_end_ns;
  std::optional<WaitCause> cause;
  if (work.has_launch && std::exchange(stream.launch_start_ns, start_ns) != start_ns) {
    while (!ends_ns.empty() && ends_ns.front() <= start_ns) ends_ns.pop_front();
    // A full queue lets a launch return once some of its work has ended, and has more. A graph's
    // launch is slow even where there is room.
    if (work.kind == EventKind::kCopy && copy_blocks(process.names[work.id], work)) {
      cause = WaitCause::kCopy;
    } else if (end_ns - start_ns > kLongestFreeLaunchNs && !ends_ns.empty() &&
               ends_ns.front() <= end_ns && ends_ns.back() > end_ns &&
               !has_any(process.names[work.work.launch_name], {"Graph"})) {
      cause = WaitCause::kFullQueue;
    }
  }
  if (ends_ns.size() == kMostQueuedWork) ends_ns.pop_front();
  ends_ns.push_back(work.end_ns);
  if (!cause || cause_of_call(process, work.work.launch_name)) return std::nullopt;
  return DeviceWait{*cause, work.work.launch_name, start_ns, end_ns};
}

}  // namespace opscope::analysis
