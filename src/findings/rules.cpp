#include "findings/finding.h"

// The rules, in the order they run. Each sees what those before it found.
#define OPSCOPE_RULES(RULE) \
  RULE(find_contention)     \
  RULE(find_gil)            \
  RULE(find_input_bound)    \
  RULE(find_slow_steps)     \
  RULE(find_gc)             \
  RULE(find_compiles)       \
  RULE(find_leak)           \
  RULE(find_device_bound)   \
  RULE(find_cuda_graphs)    \
  RULE(find_straggler)      \
  RULE(find_python)         \
  RULE(find_top_module)     \
  RULE(find_top_operator)   \
  RULE(find_time_outside)

namespace opscope::findings {

#define OPSCOPE_DECLARE_RULE(rule) void rule(const analysis::Results& results, Findings& found);
OPSCOPE_RULES(OPSCOPE_DECLARE_RULE)

void request_inputs(analysis::Results& results) {
  using namespace analysis;
  results.request<CompileStats, CpuUsageStats, EarlyRankStats, FunctionStats, KernelStats,
                  MemoryStats, StallStats, SteadyState, StepStats>();
}

Findings run_rules(const analysis::Results& results) {
  constexpr size_t kMostFindings = 5;
  Findings found;
#define OPSCOPE_RUN_RULE(rule) rule(results, found);
  OPSCOPE_RULES(OPSCOPE_RUN_RULE)
  const auto rest = found.begin() + (find_kind(found, "contention") != nullptr ? 1 : 0);
  std::ranges::stable_sort(rest, found.end(), std::greater(),
                           [](const Finding& it) { return std::pair(it.is_alarm, it.share); });
  const size_t count = std::min(found.size(), kMostFindings);
  std::ranges::stable_sort(rest, found.begin() + static_cast<ptrdiff_t>(count), std::greater(),
                           &Finding::share);
  found.resize(count);
  return found;
}

}  // namespace opscope::findings
