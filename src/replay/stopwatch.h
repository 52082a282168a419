// Prints how long tracing or a run took, even if it throws.
#pragma once

#include <c10/core/Event.h>

#include "replay/plan.h"

namespace opscope::replay {

class Stopwatch {
 public:
  /// Does nothing unless times are printed. If a tensor is on an accelerator, the time is that
  /// between two events on its current stream.
  Stopwatch(const Settings& settings, const char* what, const Tensors& tensors);
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

 private:
  const Settings& settings_;
  const char* what_;
  std::chrono::steady_clock::time_point start_;
  std::optional<c10::Stream> stream_;
  std::optional<c10::Event> start_event_;
};

}  // namespace opscope::replay
