// Where a timeline draws an event: on which track, and in which lane and at which depth there.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "model/process.h"

namespace opscope {

/// In the order that a viewer should show them.
enum class TrackType : uint8_t {
  kSteps,
  kCompilations,
  kPython,
  kThread,
  kStream,
  kStepTime,
  kMemory
};

struct Track {
  TrackType type = TrackType::kSteps;
  int64_t owner = 0;  // A thread or a device.
  uint64_t stream = 0;

  static Track of(const Event& event);
  [[nodiscard]] std::string name(const Process& process) const;
  auto operator<=>(const Track&) const = default;
};

struct LanePosition {
  size_t lane = 0;
  size_t depth = 0;

  auto operator<=>(const LanePosition&) const = default;
};

/// Spreads the events of one track over lanes in which they nest, since viewers draw nothing else
/// rightly. Asynchronous ranges, and kernels that overlap on a stream, need more than one.
class Lanes {
 public:
  /// Takes events by start. Calls `close(lane, end_ns)` for those that have ended, innermost first.
  LanePosition place(const Event& event, const auto& close) {
    for (size_t lane = 0;; ++lane) {
      if (lane == open_.size()) open_.emplace_back();
      close_until(lane, event.start_ns, close);
      std::vector<int64_t>& ends = open_[lane];
      if (ends.empty() || (!event.is_work() && event.end_ns <= ends.back())) {
        ends.push_back(event.end_ns);
        return {lane, ends.size() - 1};
      }
    }
  }

  void close_all(const auto& close) {
    for (size_t lane = 0; lane < open_.size(); ++lane) close_until(lane, INT64_MAX, close);
  }

 private:
  void close_until(size_t lane, int64_t now_ns, const auto& close) {
    for (auto& ends = open_[lane]; !ends.empty() && ends.back() <= now_ns; ends.pop_back()) {
      close(lane, ends.back());
    }
  }

  std::vector<std::vector<int64_t>> open_;  // By lane: the ends, outermost first.
};

}  // namespace opscope
