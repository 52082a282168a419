// What recording adds to the program, for a reader to take out again.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "record/cost_ratios.h"
#include "record/engine.h"
#include "record/ids.h"

namespace opscope::record {

/// Whether the cost of this kind depends on the outermost operator or node.
inline bool has_factor(format::Cost cost) {
  return cost == format::Cost::kCall || cost == format::Cost::kNestedCall;
}

/// Adds up the timings of a sample of one session's callbacks. Thread-safe.
class CostMeter {
 public:
  /// For every session. Call it before anything is timed.
  static void set_ratios(const ByCost& ratios) { ratios_ = ratios; }
  static bool is_calibrated() { return ratios_ != kDefaultCostRatios; }

  /// `ns` is the time in opscope's own code, and `outermost` names the operator or node that the
  /// event is or is in. Returns how many events the next sample is away.
  int32_t add(format::Cost cost, double ns, NameId outermost = {});
  /// True once each time that the samples have doubled.
  bool take_turn_to_write();
  /// For the kinds that have enough samples.
  [[nodiscard]] std::vector<format::CostRecord> records() const;
  [[nodiscard]] std::vector<format::CostFactorRecord> factors() const;
  /// What each kind's ratio is multiplied by. Zero for a kind without samples.
  [[nodiscard]] ByCost mean_timed_ns() const;
  /// The first step meets every name and module for the first time, and is like no other. Call
  /// this as it ends: the timing of that end, which comes next, is left out too.
  void forget_samples();
  /// What all the events since the last call have added, as their samples tell.
  uint64_t take_added_ns() { return added_ns_.exchange(0, std::memory_order_relaxed); }

  /// The CPU time of the sampler's threads, which counts towards a budget.
  void add_sampler_ns(int64_t ns) { sampler_ns_.fetch_add(ns, std::memory_order_relaxed); }
  int64_t take_sampler_ns() { return sampler_ns_.exchange(0, std::memory_order_relaxed); }

 private:
  struct Sum {
    std::atomic<uint64_t> ps = 0;
    std::atomic<uint64_t> samples = 0;
  };

  /// Reading arguments takes twice as long in one operator as in another, or as in a loop.
  struct OutermostSum : Sum {
    std::atomic<NameId> name = NameId();
    std::atomic<uint64_t> usual_ps = 0;  // The means of the samples' kinds.
  };

  void add_to_outermost(NameId name, uint64_t ps, uint64_t usual_ps);

  static constexpr uint64_t kSamplesToWriteFirst = 64;
  static inline ByCost ratios_ = kDefaultCostRatios;

  std::array<Sum, format::kCosts> sums_;
  std::array<OutermostSum, 512> outermost_;  // A name whose place is taken has no factor.
  std::atomic<uint64_t> samples_ = 0;
  std::atomic<uint64_t> samples_to_write_ = kSamplesToWriteFirst;
  std::atomic<bool> is_first_step_ending_ = false;
  std::atomic<uint64_t> added_ns_ = 0;
  std::atomic<int64_t> sampler_ns_ = 0;
};

// For kinds of event that a recording has too few of to time. These take about a millisecond.
uint64_t estimate_operator_cost_ps(const Engine& engine);
uint64_t estimate_node_cost_ps(uint64_t operator_cost_ps);
uint64_t estimate_module_cost_ps();

}  // namespace opscope::record
