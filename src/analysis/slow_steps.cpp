#include "analysis/slow_steps.h"

#include <charconv>
#include <set>

#include "analysis/statistics.h"

namespace opscope::analysis {
namespace {

constexpr size_t kWindowSteps = 512;
constexpr size_t kFewestStepsToCompare = 3;
constexpr uint64_t kMostWarmupSteps = 3;
// A step is slow if its excess over the median passes all three of these.
constexpr double kSlowShare = 0.5;
constexpr double kSlowSpreads = 6;
constexpr int64_t kSlowNs = 10'000'000;
// No hiccup of the machine looks like a collection or a compilation, so less counts for those.
constexpr int64_t kSlowKnownCauseNs = 1'000'000;

/// Of all the tensors in a text such as "int64[8, 128], float32[8]".
double count_elements(std::string_view inputs) {
  double total = 0;
  for (size_t at = inputs.find('['); at != std::string_view::npos; at = inputs.find('[', at)) {
    double elements = 1;
    for (++at; at < inputs.size() && inputs[at] != ']'; ++at) {
      uint64_t size = 1;
      const auto [end, error] = std::from_chars(&inputs[at], inputs.end(), size);
      if (error == std::errc()) at = static_cast<size_t>(end - inputs.data()) - 1;
      elements *= static_cast<double>(size);
    }
    total += elements;
  }
  return total;
}

/// The steps that others are compared with.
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

  void find_cause(MeasuredStep& measured, const Process& process) {
    StepTimes& step = measured.times;
    ActivityTimes growth_ns = step.activities;
    for (size_t i = 0; i < kActivities; ++i) {
      growth_ns[i] -= median(values([i](const auto& it) { return it.times.activities[i]; }));
    }
    const auto explains = [&](int64_t ns) { return 2 * ns >= step.excess_ns; };
    if (explains(growth_ns[Activity::kCompile])) {
      step.cause = "compile";
    } else if (explains(measured.any_gc_ns -
                        median(values([](const auto& it) { return it.any_gc_ns; })))) {
      step.cause = "gc";
    } else if (explains(growth_ns[Activity::kData])) {
      step.cause = "data";
    } else if (has_unusual_inputs(step) && !explains(growth_ns[Activity::kOther])) {
      step.cause = "shape";
    } else {
      step.cause = activity_word(growth_ns.largest());
      step.cause_context = deepest_grown(measured, process.contexts);
    }
  }

 private:
  /// Where sizes vary all the time, a new one explains a slow step only if it is the largest.
  [[nodiscard]] bool has_unusual_inputs(const StepTimes& step) const {
    std::set<std::string_view> usual;
    for (const MeasuredStep* other : steps) {
      if (!other->times.slow) usual.insert(other->times.inputs);
    }
    if (step.inputs.empty() || usual.contains(step.inputs)) return false;
    const double elements = count_elements(step.inputs);
    return usual.size() == 1 ||
           std::ranges::all_of(usual, [=](auto it) { return count_elements(it) < elements; });
  }

  ContextIndex deepest_grown(const MeasuredStep& step, std::span<const Context> contexts) {
    for (size_t context = median_own_ns_.size(); context < contexts.size(); ++context) {
      median_own_ns_.push_back(median(values(
          [=](const auto& it) { return context < it.own_ns.size() ? it.own_ns[context] : 0; })));
    }
    std::vector<double> growth_ns(step.own_ns.begin(), step.own_ns.end());
    growth_ns.resize(contexts.size());
    // Callees follow their callers, so going backwards meets the deepest first.
    for (size_t context = contexts.size() - 1; context > kOutside; --context) {
      growth_ns[context] -= median_own_ns_[context];
      if (2 * growth_ns[context] > static_cast<double>(step.times.excess_ns)) {
        return static_cast<ContextIndex>(context);
      }
      growth_ns[contexts[context].caller] += growth_ns[context];
    }
    return kOutside;
  }

  std::vector<float> median_own_ns_;  // By context. Worked out when first needed.
};

void mark_slow_steps(std::span<MeasuredStep> window, const StepBaseline& baseline) {
  const auto walls_ns =
      baseline.values([](const auto& it) { return it.times.wall_ns - it.times.preempted_ns; });
  const int64_t median_ns = median(walls_ns);
  const auto usual_ns = static_cast<int64_t>(
      std::max(kSlowShare * static_cast<double>(median_ns), kSlowSpreads * spread(walls_ns)));
  bool warming = false;
  for (MeasuredStep& measured : window) {
    StepTimes& step = measured.times;
    const int64_t known_ns = measured.any_gc_ns + step.activities[Activity::kCompile];
    const int64_t excess_ns = step.wall_ns - step.preempted_ns - median_ns;
    const int64_t least_ns = 2 * known_ns >= excess_ns ? kSlowKnownCauseNs : kSlowNs;
    step.slow = excess_ns > std::max(usual_ns, least_ns);
    step.only_preempted = !step.slow && step.wall_ns - median_ns > std::max(usual_ns, kSlowNs);
    step.warmup |= warming && step.slow && step.number < kMostWarmupSteps;
    warming = step.warmup && step.slow;
    step.slow &= !step.warmup;
    step.excess_ns = step.slow ? excess_ns : 0;
  }
}

}  // namespace

void SlowStepDetector::add(MeasuredStep step, const Process& process) {
  window_.push_back(std::move(step));
  if (window_.size() == kWindowSteps) release(kWindowSteps / 2, process);
}

StepTimes* SlowStepDetector::find(uint64_t number) {
  StepTimes* found = nullptr;
  for (auto it = window_.rbegin(); it != window_.rend() && it->times.number >= number; ++it) {
    found = &it->times;
  }
  return found;
}

void SlowStepDetector::release(size_t count, const Process& process) {
  StepBaseline baseline;
  for (MeasuredStep& step : window_) {
    step.times.warmup = step.times.number == 0 && window_.size() > 1;
    if (!step.times.warmup) baseline.steps.push_back(&step);
  }
  if (baseline.steps.size() >= kFewestStepsToCompare) mark_slow_steps(window_, baseline);
  const std::span released(window_.data(), count);
  for (MeasuredStep& step : released) {
    if (step.times.slow) baseline.find_cause(step, process);
  }
  for (MeasuredStep& step : released) take_(std::move(step.times));
  window_.erase(window_.begin(), window_.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace opscope::analysis
