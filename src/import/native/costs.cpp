#include "import/native/costs.h"

#include <algorithm>
#include <cmath>

namespace opscope::native {

EventCosts event_costs(const TimedCosts& timed_ns, const Process& process) {
  using enum format::Cost;
  constexpr double kHighestCostNs = 1e6;  // Keeps a damaged file's sums in range.
  const auto cost_ns = [&](format::Cost cost, double otherwise_ns) -> int64_t {
    const auto ns = static_cast<double>(timed_ns.at(static_cast<size_t>(cost)));
    return std::llround(std::clamp(ns != 0 ? ns : otherwise_ns, 0.0, kHighestCostNs));
  };
  const auto node_costs_ns = [&](format::Cost other, format::Cost accumulation) {
    const int64_t other_ns = cost_ns(other, process.node_cost_ns);
    return std::array{other_ns, cost_ns(accumulation, static_cast<double>(other_ns))};
  };
  const int64_t module_ns = cost_ns(kModule, process.module_cost_ns);
  const double call_ns = process.call_cost_ns;
  return {.operator_ns = {cost_ns(kOperator, call_ns), cost_ns(kNestedOperator, call_ns)},
          .call_ns = {cost_ns(kCall, call_ns), cost_ns(kNestedCall, call_ns)},
          .first_call_ns = {cost_ns(kFirstOperator, 0), cost_ns(kFirstCall, 0)},
          .node_ns = node_costs_ns(kNode, kAccumulation),
          .node_range_ns = process.level == Level::kShapes
                               ? node_costs_ns(kNodeRangeAtShapes, kAccumulationRangeAtShapes)
                               : node_costs_ns(kNodeRange, kAccumulationRange),
          .scope_ns = cost_ns(kScope, call_ns),
          .module_ns = module_ns,
          .phase_ns = cost_ns(kPhase, static_cast<double>(module_ns)),
          .call_site_ns = cost_ns(kCallSite, static_cast<double>(module_ns)),
          .root_call_ns = cost_ns(kRootCall, 0),
          .step_ns = cost_ns(kStep, 0),
          .allocation_ns = cost_ns(kAllocation, 0)};
}

std::vector<float> call_factors(const std::map<uint64_t, uint64_t>& thousandths,
                                const IdIndex& names) {
  constexpr uint64_t kMostThousandths = 3000;  // More is one timing that was interrupted.
  std::vector<float> factors;
  for (const auto& [id, factor] : thousandths) {
    const size_t name = names.find(id);
    if (name == 0) continue;
    factors.resize(name + 1, 1);
    factors[name] = static_cast<float>(std::min(factor, kMostThousandths)) / 1000;
  }
  return factors;
}

}  // namespace opscope::native
