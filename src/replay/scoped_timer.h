// Prints how long tracing or a run took, even if it throws.
#pragma once

#include <c10/core/Event.h>

#include "replay/execution_plan.h"

namespace opscope::replay {

class ScopedTimer {
 public:
  /// Does nothing unless times are printed. If a tensor is on an accelerator, the time is that
  /// between two events on its current stream.
  ScopedTimer(const TraceSettings& settings, const char* what, const Tensors& tensors);
  ScopedTimer(const ScopedTimer&) = delete;
  ScopedTimer& operator=(const ScopedTimer&) = delete;
  ~ScopedTimer();

 private:
  const TraceSettings& settings_;
  const char* what_;
  std::chrono::steady_clock::time_point start_;
  std::optional<c10::Stream> stream_;
  std::optional<c10::Event> start_event_;
};

}  // namespace opscope::replay
