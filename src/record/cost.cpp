#include "record/cost.h"

#include <algorithm>

#include "record/clock.h"

namespace opscope::record {
namespace {

// A tight loop keeps the hooks in the caches and the branch predictor; between real operators they
// are not. This is the ratio between the two on the reference workload, and `make bench` prints the
// estimate beside the measurement to keep it honest.
constexpr double kColdFactor = 3.8;
// Once it is observed, torch builds a node's name anew for each call, some by demangling.
constexpr uint64_t kOperatorsPerNode = 5;

double clock_read_ns() {
  constexpr int kReads = 256;
  const format::ClockKind kind = Clock::get().kind;
  int64_t best_ns = INT64_MAX;
  for (int round = 0; round < 32; ++round) {
    const int64_t start_ns = read_clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < kReads; ++i) read_ticks(kind);
    best_ns = std::min(best_ns, read_clock_ns(CLOCK_MONOTONIC) - start_ns);
  }
  return static_cast<double>(best_ns) / kReads;
}

uint64_t span_cost_ps(double hook_ns) {
  return static_cast<uint64_t>((hook_ns + 2 * clock_read_ns()) * kColdFactor * 1000);
}

}  // namespace

uint64_t estimate_operator_cost_ps(const Engine& engine) {
  return span_cost_ps(engine.measure_hook_ns());
}

uint64_t estimate_node_cost_ps(uint64_t operator_cost_ps) {
  return operator_cost_ps * kOperatorsPerNode;
}

uint64_t estimate_module_cost_ps() { return span_cost_ps(0); }

}  // namespace opscope::record
