// The row of a viewer that an event is drawn in.
#pragma once

#include <compare>
#include <string>

#include "output/timeline.h"

namespace opscope::output {

/// Ordered as a viewer should show them.
struct Track {
  enum class Kind : uint8_t { kSteps, kCompilations, kThread, kStream, kStepTime, kMemory };

  Kind kind = Kind::kSteps;
  int64_t owner = 0;  // A thread or a device.
  uint64_t stream = 0;

  static Track of(const Event& event);
  [[nodiscard]] std::string name(const Timeline& timeline) const;
  auto operator<=>(const Track&) const = default;
};

}  // namespace opscope::output
