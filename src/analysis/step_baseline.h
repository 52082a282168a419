// The steps of one kind that others are compared with, and what makes one of them slow.
#pragma once

#include "analysis/slow_steps.h"
#include "analysis/statistics.h"

namespace opscope::analysis {

class StepBaseline {
 public:
  std::vector<const MeasuredStep*> steps;

  template <class Measure>
  [[nodiscard]] auto values(Measure measure) const {
    std::vector<decltype(measure(*steps.front()))> found;
    found.reserve(steps.size());
    for (const MeasuredStep* step : steps) found.push_back(measure(*step));
    return found;
  }

  /// Takes a slow step.
  void find_cause(MeasuredStep& measured, const Process& process);

 private:
  /// How far a step lies above the median.
  template <class Measure>
  [[nodiscard]] int64_t growth_of(const MeasuredStep& step, Measure measure) const {
    return measure(step) - median(values(measure));
  }

  [[nodiscard]] KindIndex grown_kind(const MeasuredStep& step, int64_t data_ns) const;
  [[nodiscard]] NameIndex grown_scope(const MeasuredStep& step, ContextIndex context) const;
  std::optional<FunctionTime> grown_function(const MeasuredStep& step, int64_t other_ns);
  [[nodiscard]] bool has_unusual_inputs(const StepTimes& step) const;
  ContextIndex deepest_grown(const MeasuredStep& step, std::span<const Context> contexts);

  std::vector<float> median_own_ns_;  // By context. Worked out when first needed.
  std::optional<FunctionTimes>
      usual_functions_;  // Likewise. The sum of the steps that are not slow.
};

}  // namespace opscope::analysis
