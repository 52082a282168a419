// The calls of one operator, backward node or scope, added up.
#pragma once

#include <algorithm>

#include "model/observer.h"
#include "views/flops.h"

namespace opscope::views {

struct CallTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;
  int64_t self_ns = 0;
  int64_t min_ns = INT64_MAX;
  int64_t max_ns = 0;
  int64_t first_end_ns = INT64_MAX;
  EventKind kind = EventKind::kOperator;
  int64_t flops = 0;
  int64_t device_ns = 0;        // Of the work that it launched itself.
  int64_t flops_device_ns = 0;  // If it has FLOPs: with that of the operators inside it.

  void add_span(const Event& span) {
    const int64_t ns = span.duration_ns();
    add({1, ns, span.self_ns, ns, ns, span.end_ns, span.kind, span.flops});
  }

  void add(const CallTimes& other) {
    calls += other.calls;
    total_ns += other.total_ns;
    self_ns += other.self_ns;
    min_ns = std::min(min_ns, other.min_ns);
    max_ns = std::max(max_ns, other.max_ns);
    first_end_ns = std::min(first_end_ns, other.first_end_ns);
    if (other.calls != 0) kind = other.kind;
    flops = add_flops(flops, other.flops);
    device_ns += other.device_ns;
    flops_device_ns += other.flops_device_ns;
  }

  /// Where it launched work, the CPU's time says nothing of the rate.
  [[nodiscard]] Value flop_rate() const {
    return flop_rate_cell(flops, flops_device_ns != 0 ? flops_device_ns : total_ns);
  }

  void serialize(auto& archive) {
    archive(calls, total_ns, self_ns, min_ns, max_ns, first_end_ns, kind, flops, device_ns,
            flops_device_ns);
  }
};

/// Adds device work to the times of its operators, which `times_of` finds by name.
template <class TimesOf>
void charge_operators(const Event& work, TimesOf times_of) {
  if (!work.has_launch) return;
  const Event& from = work;
  if (from.work.innermost != 0) times_of(from.work.innermost).device_ns += work.duration_ns();
  if (from.work.with_flops != 0)
    times_of(from.work.with_flops).flops_device_ns += work.duration_ns();
}

}  // namespace opscope::views
