#include "record/budget.h"

#include <algorithm>

namespace opscope::record {
namespace {

constexpr uint64_t kWarmupSteps = 3;
constexpr uint64_t kStepsAfterSlowOne = 4;
constexpr double kShareForSlowSteps = 0.1;
constexpr double kMostCreditSteps = 4 * kStepsAfterSlowOne;
// Where sampling Python and the phases of short steps use up the budget, there is still some
// detail.
constexpr double kLeastShareForSamples = 0.2;
// A step is slow as a report would find it.
constexpr double kSlowFactor = 1.5;
constexpr double kSlowExcessNs = 10e6;

}  // namespace

void Budget::Mean::add(double more, double most_count) {
  count = std::min(count + 1, most_count);
  value += (more - value) / count;
}

// Multiples of the golden ratio lie evenly among the steps of any period. Ranks that cost about the
// same also choose about the same steps, so that they do not wait for each other's.
StepChoice Budget::choose(uint64_t step) const {
  if (step < std::max(kWarmupSteps, certain_until_)) return StepChoice::kCertain;
  const double place = static_cast<double>((step - kWarmupSteps) * 0x9e3779b97f4a7c15U) * 0x1p-64;
  return place <= chance_ ? StepChoice::kSample : StepChoice::kPhasesOnly;
}

void Budget::end_step(bool had_detail, double wall_ns, double added_ns, double sampler_ns,
                      uint64_t next_step) {
  if (next_step < kWarmupSteps) return;
  added_ns = std::min(added_ns, wall_ns / 2);
  const double bare_ns = wall_ns - added_ns;
  const double slow_ns = std::max(kSlowFactor * usual_ns_.value, usual_ns_.value + kSlowExcessNs);
  const bool is_slow = usual_ns_.count > 1 && bare_ns > slow_ns;
  bare_ns_.add(bare_ns, 1024);
  usual_ns_.add(is_slow ? slow_ns : bare_ns, 16);
  (had_detail ? detail_cost_ns_ : phases_cost_ns_).add(added_ns, 64);
  sampler_cost_ns_.add(sampler_ns, 1024);

  // One costly step without detail must not make detail look free: there would be no other.
  const double detail_ns = std::max({detail_cost_ns_.value - phases_cost_ns_.value,
                                     detail_cost_ns_.value / 2, phases_cost_ns_.value / 2, 1.0});
  const double allowed_ns = share_ * bare_ns_.value;
  const double every_step_ns = phases_cost_ns_.value + sampler_cost_ns_.value;
  chance_ = std::max((1 - kShareForSlowSteps) * allowed_ns - every_step_ns,
                     kLeastShareForSamples * allowed_ns) /
            detail_ns;

  credit_ns_ = std::min(0.0, credit_ns_ + kShareForSlowSteps * share_ * bare_ns);
  if (is_slow && credit_ns_ > -kMostCreditSteps * detail_ns) {
    credit_ns_ -= kStepsAfterSlowOne * detail_ns;
    certain_until_ = next_step + kStepsAfterSlowOne;
  }
}

}  // namespace opscope::record
