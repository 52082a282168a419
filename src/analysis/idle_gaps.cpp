#include "analysis/idle_gaps.h"

#include <tuple>

#include "analysis/analysis.h"
#include "analysis/kernel_names.h"

namespace opscope::analysis {
namespace {

constexpr size_t kLongestHistory = size_t{1} << 18U;

}  // namespace

// Of the threads, the one that launched the next work is the one that the device waited for.
void IdleGapTracker::TrackedGap::add_overlap(const CpuInterval& interval) {
  const int64_t ns =
      std::min(interval.end_ns, next.start_ns) - std::max(interval.start_ns, start_ns);
  if (ns <= 0 || (next.has_launch && next.thread != interval.thread)) return;
  const auto add = [&](int64_t& sum_ns) { sum_ns += std::min(ns, duration_ns() - sum_ns); };
  if (interval.is_call) {
    CallOverlap& call = calls[interval.id];
    add(call.ns);
    call.shortest_ns = std::min(call.shortest_ns, interval.end_ns - interval.start_ns);
  } else {
    add(activities[interval.activity]);
    if (interval.id != kOutside) add(contexts[interval.id]);
  }
}

IdleGap IdleGapTracker::TrackedGap::resolve(const Process& process, const ModuleTree& tree) const {
  IdleGap gap;
  gap.start_ns = start_ns;
  gap.duration_ns = duration_ns();
  gap.next_work = short_kernel_name(process.names[next.id]);
  gap.was_launched = next.has_launch && next.work.launch_end_ns <= start_ns;

  ActivityTimes times = activities;
  times[Activity::kOther] = 0;
  times[Activity::kOther] = std::max<int64_t>(0, gap.duration_ns - times.total_ns());
  gap.activity = times.largest();

  // The innermost that covers half of the gap; failing that, the one that covers most.
  const auto rank = [&gap](int64_t ns, int64_t inwardness) {
    const bool covers_half = ns >= gap.duration_ns - ns;
    return std::tuple(covers_half, covers_half ? -ns : ns, inwardness);
  };
  const auto call = std::ranges::max_element(
      calls, {}, [&](const auto& it) { return rank(it.second.ns, -it.second.shortest_ns); });
  if (call != calls.end()) {
    gap.call = process.names[call->first];
    gap.call_ns = call->second.ns;
  }
  std::vector<int64_t> by_context;
  for (const auto& [context, ns] : contexts) grown_to(by_context, context) = ns;
  size_t module = kNoNode;
  // A child comes after its parent.
  for (size_t node = 0; const int64_t sum_ns : tree.inclusive(by_context)) {
    if (const int64_t ns = std::min(sum_ns, gap.duration_ns);
        rank(ns, 1) > rank(gap.module_ns, 0)) {
      module = node;
      gap.module_ns = ns;
    }
    ++node;
  }
  if (gap.module_ns != 0) gap.module = tree.label(module);
  return gap;
}

void IdleGapTracker::add_call_or_slice(const Event& event) {
  if (history_.size() == kLongestHistory) history_.pop_front();
  history_.push_back({event.start_ns, event.end_ns, event.thread,
                      event.is_call() ? event.id : event.context, event.is_call(), event.activity});
  if (event.start_ns >= latest_gap_end_ns_) return;
  for (auto& entry : longest_) {
    for (TrackedGap& gap : entry.second) gap.add_overlap(history_.back());
  }
}

void IdleGapTracker::add_gap(int64_t since_ns, const Event& next_work) {
  std::vector<TrackedGap>& gaps = longest_[next_work.work.device];
  const int64_t duration_ns = next_work.start_ns - since_ns;
  if (gaps.size() == kGapsKept) {
    if (duration_ns <= gaps.back().duration_ns()) return;
    gaps.pop_back();
  }
  const auto shorter =
      std::ranges::upper_bound(gaps, duration_ns, std::greater(), &TrackedGap::duration_ns);
  TrackedGap& gap = *gaps.insert(shorter, TrackedGap{since_ns, next_work});
  for (auto it = history_.rbegin(); it != history_.rend() && it->end_ns > since_ns; ++it) {
    gap.add_overlap(*it);
  }
  latest_gap_end_ns_ = next_work.start_ns;
}

void IdleGapTracker::forget_until(int64_t time_ns) {
  while (!history_.empty() && history_.front().end_ns <= time_ns) history_.pop_front();
}

std::vector<IdleGap> IdleGapTracker::longest(uint32_t device, const Process& process,
                                             const ModuleTree& tree) {
  std::vector<IdleGap> gaps;
  for (const TrackedGap& gap : longest_[device]) gaps.push_back(gap.resolve(process, tree));
  return gaps;
}

}  // namespace opscope::analysis
