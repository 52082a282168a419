#include "views/idle_gaps.h"

#include <algorithm>

#include "views/device_work.h"

namespace opscope::views {
namespace {

constexpr size_t kGapsKept = 5;
constexpr size_t kLongestHistory = size_t{1} << 18U;

}  // namespace

// Of the threads, the one that launched the next work is the one that the device waited for.
void IdleGaps::Gap::charge(const Busy& busy) {
  const int64_t ns = std::min(busy.end_ns, next.start_ns) - std::max(busy.start_ns, start_ns);
  if (ns <= 0 || (next.has_launch && next.thread != busy.thread)) return;
  const auto add = [&](int64_t& sum_ns) { sum_ns += std::min(ns, duration_ns() - sum_ns); };
  if (busy.is_call) {
    CallShare& call = calls[busy.id];
    add(call.ns);
    call.shortest_ns = std::min(call.shortest_ns, busy.end_ns - busy.start_ns);
  } else {
    add(activities.at(static_cast<size_t>(busy.activity)));
    if (busy.id != kOutside) add(contexts[busy.id]);
  }
}

IdleGap IdleGaps::Gap::describe(const Process& process, const ModuleTree& tree) const {
  IdleGap gap;
  gap.start_ns = start_ns;
  gap.duration_ns = duration_ns();
  gap.next_work = short_kernel_name(process.names[next.id]);
  gap.was_launched = next.has_launch && next.work.launch_end_ns <= start_ns;

  auto times = activities;
  times.back() = gap.duration_ns;
  for (size_t i = 0; i + 1 < times.size(); ++i) times.back() -= std::min(times.back(), times.at(i));
  gap.activity = activity_word(
      static_cast<Activity>(std::max_element(times.begin(), times.end()) - times.begin()));

  // The innermost that covers half of the gap; failing that, the one that covers most.
  const auto rank = [&gap](int64_t ns, int64_t outwardness) {
    const bool covers_half = ns >= gap.duration_ns - ns;
    return std::tuple(covers_half, covers_half ? -ns : ns, -outwardness);
  };
  const auto call = std::max_element(calls.begin(), calls.end(), [&](auto& a, auto& b) {
    return rank(a.second.ns, a.second.shortest_ns) < rank(b.second.ns, b.second.shortest_ns);
  });
  if (call != calls.end()) {
    gap.call = process.names[call->first];
    gap.call_ns = call->second.ns;
  }
  std::map<size_t, int64_t> nodes;  // A child comes after its parent.
  for (const auto& [context, ns] : contexts) {
    for (const size_t node : tree.including(context)) {
      nodes[node] += std::min(ns, gap.duration_ns - nodes[node]);
    }
  }
  const auto node = std::max_element(nodes.begin(), nodes.end(), [&](auto& a, auto& b) {
    return rank(a.second, -static_cast<int64_t>(a.first)) <
           rank(b.second, -static_cast<int64_t>(b.first));
  });
  if (node != nodes.end()) {
    gap.module = tree.label(node->first);
    gap.module_ns = node->second;
  }
  return gap;
}

void IdleGaps::add(const Busy& busy) {
  if (history_.size() == kLongestHistory) history_.pop_front();
  history_.push_back(busy);
  if (busy.start_ns >= latest_gap_end_ns_) return;
  for (auto& entry : longest_) {
    for (Gap& gap : entry.second) gap.charge(busy);
  }
}

void IdleGaps::add_span(const Event& span) {
  if (!span.is_call()) return;
  add(Busy{span.start_ns, span.end_ns, span.thread, span.id, true, span.activity});
}

void IdleGaps::add_slice(const Event& slice) {
  add(Busy{slice.start_ns, slice.end_ns, slice.thread, slice.context, false, slice.activity});
}

void IdleGaps::add_gap(int64_t since_ns, const Event& next) {
  std::vector<Gap>& gaps = longest_[next.work.device];
  const int64_t duration_ns = next.start_ns - since_ns;
  if (gaps.size() == kGapsKept) {
    if (duration_ns <= gaps.back().duration_ns()) return;
    gaps.pop_back();
  }
  const auto shorter = std::find_if(
      gaps.begin(), gaps.end(), [&](const Gap& gap) { return gap.duration_ns() < duration_ns; });
  Gap& gap = *gaps.insert(shorter, Gap{since_ns, next});
  for (auto busy = history_.rbegin(); busy != history_.rend() && busy->end_ns > since_ns; ++busy) {
    gap.charge(*busy);
  }
  latest_gap_end_ns_ = next.start_ns;
}

void IdleGaps::forget_until(int64_t time_ns) {
  while (!history_.empty() && history_.front().end_ns <= time_ns) history_.pop_front();
}

std::vector<IdleGap> IdleGaps::of(uint32_t device, const Process& process,
                                  const ModuleTree& tree) const {
  std::vector<IdleGap> described;
  if (const auto found = longest_.find(device); found != longest_.end()) {
    for (const Gap& gap : found->second) described.push_back(gap.describe(process, tree));
  }
  return described;
}

}  // namespace opscope::views
