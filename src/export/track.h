// The row of a viewer that an event is drawn in.
#pragma once

#include <string>
#include <tuple>

#include "export/timeline.h"

namespace opscope::exporter {

/// Ordered as a viewer should show them.
struct Track {
  enum class Kind : uint8_t { kSteps, kCompilations, kThread, kStream, kStepTime, kMemory };

  Kind kind = Kind::kSteps;
  int64_t owner = 0;  // A thread or a device.
  uint64_t stream = 0;

  static Track of(const Event& event);
  [[nodiscard]] std::string name(const Timeline& timeline) const;
  bool operator==(const Track&) const = default;
  bool operator<(const Track& other) const {
    return std::tie(kind, owner, stream) < std::tie(other.kind, other.owner, other.stream);
  }
};

}  // namespace opscope::exporter
