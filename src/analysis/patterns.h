// How much of a steady step goes to patterns of calls that have a known remedy?
#pragma once

#include <compare>

#include "analysis/analysis.h"
#include "analysis/steps.h"

namespace opscope::analysis {

enum class Pattern : uint8_t {
  kCast,
  kLayoutChange,
  kClone,
  kGrowingCat,
  kAttention,      // On its scores, less the product that a fused backward repeats.
  kMathAttention,  // Only counted, as is the next.
  kAttentionDropout,
  kAnomalyStacks,
  kNanChecks,
  kDispatch,  // Between the outermost calls of forward and backward, and in autograd's nodes.
  kDispatchOutside,  // The same in no module or phase.
  kArithmetic,       // In operators, beyond what an empty call takes.
  kFloat64,          // The part of that which is known to be in float64.
  kFloat32Products,  // On a GPU, without tensor cores.
  kTf32Products,
  kUncountedProducts,  // On a GPU, of no operator with FLOPs.
  kPageableCopies,
  kOptimizerCalls,  // That take one tensor at a time.
  kOptimizerListCalls,
  kOptimizerArithmetic,  // Its part of kArithmetic.
  kLoaderRestarts,
  kFirstStepsOfEpochs,
  kSteps,
  kPreempted,  // Their part of waiting for a core.
  kNodesMade,
};
inline constexpr size_t kPatterns = static_cast<size_t>(Pattern::kNodesMade) + 1;

/// Net of the recorder's time.
struct PatternTimes {
  double calls = 0;
  double host_ns = 0;
  double device_ns = 0;

  PatternTimes& operator+=(const PatternTimes& other) {
    calls += other.calls;
    host_ns += other.host_ns;
    device_ns += other.device_ns;
    return *this;
  }
  void serialize(auto& archive) { archive(calls, host_ns, device_ns); }
};

struct PatternSite {
  Pattern pattern = Pattern::kCast;
  std::string module;  // These three may be empty.
  std::string module_type;
  std::string source;

  auto operator<=>(const PatternSite&) const = default;
  void serialize(auto& archive) { archive(pattern, module, module_type, source); }
};

/// Of some whole steps.
template <class Site>
struct PatternSums {
  uint64_t steps = 0;
  std::array<PatternTimes, kPatterns> totals = {};
  std::map<Site, PatternTimes> sites;   // In forward code, of the patterns that have a place.
  std::map<std::string, double> flops;  // By dtype, without those that checkpointing repeats.

  PatternTimes& operator[](Pattern pattern) { return totals[static_cast<size_t>(pattern)]; }
  PatternSums& operator+=(const PatternSums& other) {
    steps += other.steps;
    for (size_t i = 0; i < kPatterns; ++i) totals[i] += other.totals[i];
    add_by_key(sites, other.sites);
    add_by_key(flops, other.flops);
    return *this;
  }
  void clear() {
    steps = 0;
    totals.fill({});
    sites.clear();
    flops.clear();
  }
  void serialize(auto& archive) { archive(steps, totals, sites, flops); }
};

/// What the steps were recorded at, and the number of one that may turn out to be warm-up.
using PatternPart = std::pair<Level, uint64_t>;

struct PatternStats {
  std::map<PatternPart, PatternSums<PatternSite>> parts;

  // Once it is finalized: the steady steps that have the most detail.
  Level level = Level::kOff;
  PatternSums<PatternSite> steady;

  /// In the mean steady step.
  [[nodiscard]] PatternTimes operator[](Pattern pattern) const;

  void merge(PatternStats&& later) { add_by_key(parts, later.parts); }
  void serialize(auto& archive) { archive(parts); }
  void finalize(const StepStats& steps);
};

std::unique_ptr<Analysis> make_analysis(PatternStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
