// Chooses the steps whose modules and operators are recorded, so that recording adds no more than a
// share of the time.
#pragma once

#include <cstdint>

namespace opscope::record {

enum class StepChoice : uint8_t {
  kPhasesOnly,
  kSample,   // Chosen by its number, so it stands for those that were not.
  kCertain,  // One of the first, or it follows a slow one. It stands for itself alone.
};

/// Steps count from the first that is recorded.
class Budget {
 public:
  /// `share` is of the time that the program would take alone.
  explicit Budget(double share) : share_(share) {}

  [[nodiscard]] StepChoice choose(uint64_t step) const;
  /// A step has taken `wall_ns`, of which recording added `added_ns`. `next_step` follows.
  /// `sampler_ns` is the CPU time that the sampler's threads have reported since the last step.
  void end_step(bool had_detail, double wall_ns, double added_ns, double sampler_ns,
                uint64_t next_step);

 private:
  /// Of all values at first, and later of the recent ones.
  struct Mean {
    double value = 0;
    double count = 0;

    void add(double more, double most_count);
  };

  double share_;
  double chance_ = 0;
  Mean bare_ns_;
  Mean usual_ns_;  // The same, with slow steps cut short.
  Mean detail_cost_ns_;
  Mean phases_cost_ns_;
  Mean sampler_cost_ns_;
  double credit_ns_ = 0;  // For the steps after slow ones. It is never above zero.
  uint64_t certain_until_ = 0;
};

}  // namespace opscope::record
