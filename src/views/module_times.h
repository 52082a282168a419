// The time that each calling context spent in its own code.
#pragma once

#include "model/observer.h"
#include "views/flops.h"
#include "views/statistics.h"

namespace opscope::views {

struct ModuleTimes {
  uint64_t calls = 0;
  int64_t forward_ns = 0;
  int64_t backward_ns = 0;
  int64_t recompute_ns = 0;  // Part of backward_ns.
  int64_t device_forward_ns = 0;
  int64_t device_backward_ns = 0;
  int64_t flops = 0;

  [[nodiscard]] int64_t total_ns() const { return forward_ns + backward_ns; }
  [[nodiscard]] int64_t device_ns() const { return device_forward_ns + device_backward_ns; }

  void serialize(auto& archive) {
    archive(calls, forward_ns, backward_ns, recompute_ns, device_forward_ns, device_backward_ns,
            flops);
  }

  void add_time(const ModuleTimes& other) {
    forward_ns += other.forward_ns;
    backward_ns += other.backward_ns;
    recompute_ns += other.recompute_ns;
    device_forward_ns += other.device_forward_ns;
    device_backward_ns += other.device_backward_ns;
    flops = add_flops(flops, other.flops);
  }
};

class OwnTimes {
 public:
  void add_span(const Event& span) {
    if (span.kind == EventKind::kModule && span.direction == Direction::kForward) {
      ++at(span.context).calls;
    }
    if (span.flops != 0) at(span.context).flops = add_flops(at(span.context).flops, span.flops);
  }

  void add_work(const Event& work) {
    const Event& from = work;
    ModuleTimes& times = at(from.context);
    const bool is_forward = from.direction == Direction::kForward;
    (is_forward ? times.device_forward_ns : times.device_backward_ns) += work.duration_ns();
  }

  void add_slice(const Event& slice) {
    ModuleTimes& times = at(slice.context);
    const bool is_forward = slice.direction == Direction::kForward;
    (is_forward ? times.forward_ns : times.backward_ns) += slice.duration_ns();
    if (slice.direction == Direction::kRecompute) times.recompute_ns += slice.duration_ns();
  }

  ModuleTimes& at(ContextIndex context) { return grown_to(by_context_, context); }

  /// One past the last context that has any.
  [[nodiscard]] size_t size() const { return by_context_.size(); }

 private:
  std::vector<ModuleTimes> by_context_;
};

}  // namespace opscope::views
