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

}  // namespace

void LaunchTracker::Launch::pass_on(Event& work) const {
  work.has_launch = true;
  work.direction = direction;
  work.activity = activity;
  work.thread = thread;
  work.context = context;
  work.outermost = outermost;
  work.source = source;
  work.step = step;
  work.work.launch_name = name;
  work.work.launch_start_ns = start_ns;
  work.work.launch_end_ns = end_ns;
  work.work.innermost = innermost;
  work.work.with_flops = with_flops;
}

const LaunchTracker::Launch* LaunchTracker::find(uint64_t correlation) const {
  for (const Generation* generation : {&newer_, &older_}) {
    const auto found = generation->positions.find(correlation);
    if (found != generation->positions.end()) return &generation->launches[found->second];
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
  if (newer_.launches.size() == kGenerationCalls) {
    std::swap(older_, newer_);
    newer_.launches.clear();
    newer_.positions.clear();
    newer_.has_reported = false;
  }
  const auto [known, is_new] = newer_.positions.try_emplace(call.correlation);
  // The driver call that a runtime call makes has the same number.
  if (!is_new && call.start_ns < newer_.launches[known->second].end_ns) return;
  known.value() = static_cast<uint32_t>(newer_.launches.size());
  newer_.launches.push_back({call.start_ns, call.end_ns, call.step, call.id, call.thread,
                             call.context, call.outermost, call.source, call.work.innermost,
                             call.work.with_flops, call.direction, call.activity, reported});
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
    if (const Launch* launch = find(work.correlation)) {
      if (launch->reported) launch->pass_on(out.emplace_back(work));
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
         std::ranges::any_of(waiting_, &WaitingWork::reported);
}

}  // namespace opscope::attribution
