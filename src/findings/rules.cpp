#include "findings/steady_step.h"

// The rules, in the order they run. Each sees what those before it found.
#define OPSCOPE_RULES(RULE)   \
  RULE(find_out_of_memory)    \
  RULE(find_hang)             \
  RULE(find_contention)       \
  RULE(find_gil)              \
  RULE(find_input_bound)      \
  RULE(find_slow_steps)       \
  RULE(find_gc)               \
  RULE(find_compiles)         \
  RULE(find_leak)             \
  RULE(find_device_bound)     \
  RULE(find_cuda_graphs)      \
  RULE(find_straggler)        \
  RULE(find_pageable_copies)  \
  RULE(find_optimizer)        \
  RULE(find_anomaly_mode)     \
  RULE(find_unused_gradients) \
  RULE(find_double_precision) \
  RULE(find_float32_products) \
  RULE(find_attention)        \
  RULE(find_copies)           \
  RULE(find_growing_tensor)   \
  RULE(find_traced_calls)     \
  RULE(find_tiny_operators)   \
  RULE(find_python)           \
  RULE(find_top_module)       \
  RULE(find_top_operator)     \
  RULE(find_time_outside)

namespace opscope::findings {

#define OPSCOPE_DECLARE_RULE(rule) void rule(const analysis::Results& results, Findings& found);
OPSCOPE_RULES(OPSCOPE_DECLARE_RULE)

void request_inputs(analysis::Results& results) {
  using namespace analysis;
  results
      .request<CompileStats, CpuUsageStats, EarlyRankStats, FunctionStats, HangStats, KernelStats,
               MemoryStats, OutOfMemoryStats, PatternStats, StallStats, SteadyState, StepStats>();
}

Findings run_rules(const analysis::Results& results) {
  constexpr size_t kMostFindings = 5;
  Findings found;
#define OPSCOPE_RUN_RULE(rule) rule(results, found);
  OPSCOPE_RULES(OPSCOPE_RUN_RULE)
  const SteadyStep step(results);
  std::ranges::stable_sort(found, std::greater(), [&step](const Finding& it) {
    const bool calls_for_change = step.calls_for_change(it);
    return std::tuple(it.kind == "out_of_memory" && it.is_alarm, it.kind == "hang",
                      it.kind == "contention", calls_for_change,
                      calls_for_change ? it.remedy.saving_ns.value_or(-1) : -1,
                      it.kind == "cuda_graphs", it.share);
  });
  found.resize(std::min(found.size(), kMostFindings));
  return found;
}

}  // namespace opscope::findings
