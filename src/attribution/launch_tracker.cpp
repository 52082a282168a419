#include "attribution/launch_tracker.h"

#include <algorithm>
#include <array>
#include <utility>

namespace opscope::attribution {
namespace {

// A driver blocks the CPU once about a thousand launches are queued on a stream, so work starts
// well within this many calls of its own.
constexpr size_t kGenerationCalls = size_t{1} << 15U;

constexpr int64_t kLongestSkewNs = 1'000'000'000;
constexpr size_t kMostWaiting = size_t{1} << 14U;

void inherit(Event& work, const Event& launch) {
  work.has_launch = true;
  work.direction = launch.direction;
  work.activity = launch.activity;
  work.thread = launch.thread;
  work.context = launch.context;
  work.outermost = launch.outermost;
  work.source = launch.source;
  work.step = launch.step;
  work.work.launch_name = launch.id;
  work.work.launch_start_ns = launch.start_ns;
  work.work.launch_end_ns = launch.end_ns;
  work.work.innermost = launch.work.innermost;
  work.work.with_flops = launch.work.with_flops;
}

}  // namespace

const LaunchTracker::Entry* LaunchTracker::find(uint64_t correlation) const {
  for (const Generation* generation : {&newer_, &older_}) {
    const auto found = generation->calls.find(correlation);
    if (found != generation->calls.end()) return &found->second;
  }
  return nullptr;
}

// A loop that polls would otherwise push out the launches whose work it waits for.
bool LaunchTracker::may_launch(NameIndex name) {
  if (name >= may_launch_.size()) may_launch_.resize(name + 1);
  std::optional<bool>& known = may_launch_[name];
  if (!known) {
    constexpr std::array kQuestions = {"Query", "Get", "IsCapturing", "Occupancy", "PeekAt"};
    known = std::ranges::none_of(
        kQuestions, [&](const char* word) { return names_[name].find(word) != std::string::npos; });
  }
  return known.value_or(true);
}

void LaunchTracker::call(const Event& call, bool reported, std::vector<Event>& out) {
  if (reported) out.push_back(call);
  if (call.correlation == 0 || !may_launch(call.id)) return;
  if (newer_.calls.size() == kGenerationCalls) {
    std::swap(older_, newer_);
    newer_.calls.clear();
    newer_.has_reported = false;
  }
  Entry& entry = newer_.calls.try_emplace(call.correlation, Entry{call, reported}).first->second;
  // The driver call that a runtime call makes has the same number.
  if (call.start_ns >= entry.event.end_ns) entry = {call, reported};
  newer_.has_reported |= reported;
  send_waiting(call.start_ns, out);
}

void LaunchTracker::start(Event work, uint64_t step, bool reported, std::vector<Event>& out) {
  work.step = step;
  waiting_.push_back({work, reported});
  send_waiting(work.start_ns, out);
}

void LaunchTracker::send_waiting(int64_t now_ns, std::vector<Event>& out) {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto& [work, reported] = waiting_.front();
    if (const Entry* launch = find(work.correlation)) {
      if (launch->reported) inherit(out.emplace_back(work), launch->event);
    } else if (work.correlation != 0 && waiting_.size() < kMostWaiting &&
               now_ns - kLongestSkewNs < work.start_ns) {
      return;
    } else if (reported) {
      ++lost_[Loss::kWorkWithoutLaunch];
      out.push_back(work);
    }
  }
}

bool LaunchTracker::awaits_reported_work() const {
  return newer_.has_reported || older_.has_reported ||
         std::ranges::any_of(waiting_, &Entry::reported);
}

}  // namespace opscope::attribution
