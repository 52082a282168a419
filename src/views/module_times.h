// The time that each calling context spent in its own code.
#pragma once

#include "events/model.h"

namespace opscope::views {

struct ModuleTimes {
  uint64_t calls = 0;
  int64_t forward_ns = 0;
  int64_t backward_ns = 0;
  int64_t recompute_ns = 0;  // Part of backward_ns.

  [[nodiscard]] int64_t total_ns() const { return forward_ns + backward_ns; }

  void add_time(const ModuleTimes& other) {
    forward_ns += other.forward_ns;
    backward_ns += other.backward_ns;
    recompute_ns += other.recompute_ns;
  }
};

class OwnTimes {
 public:
  void add(const events::Span& span) {
    if (span.kind == events::SpanKind::kModule && span.direction == events::Direction::kForward) {
      ++at(span.context).calls;
    }
  }

  void add(const events::Slice& slice) {
    ModuleTimes& times = at(slice.context);
    const bool is_forward = slice.direction == events::Direction::kForward;
    (is_forward ? times.forward_ns : times.backward_ns) += slice.duration_ns();
    if (slice.direction == events::Direction::kRecompute) times.recompute_ns += slice.duration_ns();
  }

  ModuleTimes& at(events::ContextIndex context) {
    if (context >= by_context_.size()) by_context_.resize(context + 1);
    return by_context_[context];
  }

  /// One past the last context that has any.
  [[nodiscard]] size_t size() const { return by_context_.size(); }

 private:
  std::vector<ModuleTimes> by_context_;
};

}  // namespace opscope::views
