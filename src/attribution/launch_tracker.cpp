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
constexpr size_t kMostGraphNodes = size_t{1} << 20U;

}  // namespace

LaunchTracker::Launch LaunchTracker::Launch::of(const Event& call, bool reported) {
  return {call.start_ns,        call.end_ns,    call.step,      call.signature, call.id,
          call.thread,          call.context,   call.outermost, call.source,    call.work.innermost,
          call.work.with_flops, call.direction, call.activity,  call.coverage,  reported};
}

void LaunchTracker::Launch::pass_on(Event& work) const {
  work.has_launch = true;
  work.coverage = coverage;
  work.thread = thread;
  work.step = step;
  work.work.launch_name = name;
  work.work.launch_start_ns = start_ns;
  work.work.launch_end_ns = end_ns;
  const NameIndex marked = work.work.innermost;  // An imported kernel may name its own range.
  pass_on_origin(work);
  if (marked == 0) return;
  work.work.innermost = marked;
  if (work.outermost == 0) work.outermost = marked;
}

void LaunchTracker::Launch::pass_on_origin(Event& work) const {
  work.direction = direction;
  work.activity = activity;
  work.context = context;
  work.outermost = outermost;
  work.source = source;
  if (work.signature == nullptr || !work.signature->collective) work.signature = signature;
  work.work.innermost = innermost;
  work.work.with_flops = with_flops;
}

void LaunchTracker::capture(const Event& launch) {
  if (captures_.size() < kMostGraphNodes) {
    captures_.try_emplace(launch.correlation, Launch::of(launch, true));
  }
}

// Instantiating a graph may report a node as new, before or after it reports it as a copy.
void LaunchTracker::copy_node(uint64_t node, uint64_t original) {
  const auto found = captures_.find(original);
  if (found == captures_.end() || captures_.size() >= kMostGraphNodes) {
    captures_.erase(node);
  } else {
    captures_.insert_or_assign(node, Launch(found->second));
  }
}

void LaunchTracker::apply_capture(Event& work) {
  if (work.kind != EventKind::kKernel || work.work.bytes == 0) return;
  const auto found = captures_.find(static_cast<uint64_t>(std::exchange(work.work.bytes, 0)));
  if (found == captures_.end()) {
    ++lost_[Loss::kWorkWithoutCapture];
  } else if (const Launch& capture = found->second;
             capture.context != kOutside || capture.innermost != 0) {
    capture.pass_on_origin(work);
  }
}

// Before CUDA 13.1 update 1, a graph's kernels may have another call's correlation in every
// recording of a process but the first.
const LaunchTracker::Launch* LaunchTracker::launch_of(const Event& work) const {
  const bool is_of_graph = work.kind == EventKind::kKernel && work.work.bytes != 0;
  for (const Generation* generation : {&newer_, &older_}) {
    const auto found = generation->positions.find(work.correlation);
    if (found == generation->positions.end()) continue;
    const Launch& launch = generation->launches[found->second];
    return !is_of_graph || names_[launch.name].ends_with("GraphLaunch") ? &launch : nullptr;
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
  newer_.launches.push_back(Launch::of(call, reported));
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
    if (const Launch* launch = launch_of(work)) {
      if (!launch->reported) continue;
      launch->pass_on(out.emplace_back(work));
      apply_capture(out.back());
    } else if (work.correlation != 0 && waiting_.size() < kMostWaiting &&
               now_ns - kLongestSkewNs < work.start_ns) {
      return;
    } else if (reported) {
      ++lost_[Loss::kWorkWithoutLaunch];
      apply_capture(out.emplace_back(work));
    }
  }
}

bool LaunchTracker::awaits_reported_work() const {
  return newer_.has_reported || older_.has_reported ||
         std::ranges::any_of(waiting_, &WaitingWork::reported);
}

}  // namespace opscope::attribution
