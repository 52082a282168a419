// Finds the traces that are windows of one process, as torch.profiler's schedule writes them.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "model/process.h"

namespace opscope {

/// For each process its windows in the order of their steps, as positions in `windows`. Processes
/// keep the order of their first positions.
inline std::vector<std::vector<size_t>> group_windows(std::span<const ProcessWindow> windows) {
  std::vector<size_t> order(windows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return windows[i].steps; });
  std::vector<std::vector<size_t>> groups;
  for (const size_t i : order) {
    const auto precedes = [&](const auto& it) { return windows[it.back()].precedes(windows[i]); };
    const auto group = windows[i].steps ? std::ranges::find_if(groups, precedes) : groups.end();
    (group != groups.end() ? *group : groups.emplace_back()).push_back(i);
  }
  std::ranges::sort(groups, {}, [](const auto& it) { return std::ranges::min(it); });
  return groups;
}

/// Numbers processes as they come, and gives a further window the number that its process has.
class ProcessNumbers {
 public:
  size_t add(const ProcessWindow& window) {
    const auto is_apart = [&](const ProcessWindow& other) {
      return other.precedes(window) || window.precedes(other);
    };
    auto process = std::ranges::find_if(
        processes_, [&](const auto& windows) { return std::ranges::all_of(windows, is_apart); });
    if (process == processes_.end()) process = processes_.emplace(process);
    process->push_back(window);
    return process - processes_.begin();
  }

 private:
  std::vector<std::vector<ProcessWindow>> processes_;
};

}  // namespace opscope
