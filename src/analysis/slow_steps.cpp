#include "analysis/slow_steps.h"

#include "analysis/step_baseline.h"

namespace opscope::analysis {
namespace {

constexpr size_t kWindowSteps = 512;
constexpr size_t kEarlierSteps = 16;
// A step is slow if its excess over the median passes all three of these.
constexpr double kSlowShare = 0.5;
constexpr double kSlowSpreads = 6;
constexpr int64_t kSlowNs = 10'000'000;
// No hiccup of the machine looks like a collection or a compilation, so less counts for those.
constexpr int64_t kSlowKnownCauseNs = 1'000'000;

void mark_slow_steps(std::span<MeasuredStep* const> steps, const StepBaseline& baseline) {
  auto walls_ns =
      baseline.values([](const auto& it) { return it.times.wall_ns - it.times.preempted_ns; });
  const int64_t median_ns = median(walls_ns);
  const double spread_ns = spread(std::move(walls_ns), median_ns);
  const auto usual_ns = static_cast<int64_t>(
      std::max(kSlowShare * static_cast<double>(median_ns), kSlowSpreads * spread_ns));
  const bool evaluates_seldom =
      median(baseline.values([](const auto& it) { return it.nested_ns(kEval); })) == 0;
  for (MeasuredStep* measured : steps) {
    StepTimes& step = measured->times;
    if (evaluates_seldom) measured->unusual_eval_ns = measured->nested_ns(kEval);
    const int64_t known_ns = measured->any_gc_ns + step.activities[Activity::kCompile];
    const int64_t excess_ns = step.wall_ns - step.preempted_ns - median_ns;
    const int64_t least_ns = 2 * known_ns >= excess_ns ? kSlowKnownCauseNs : kSlowNs;
    step.slow = excess_ns > std::max(usual_ns, least_ns);
    step.only_preempted = !step.slow && step.wall_ns - median_ns > std::max(usual_ns, kSlowNs);
    step.excess_ns = excess_ns;
  }
}

}  // namespace

int64_t MeasuredStep::nested_ns(KindIndex other) const {
  const auto found = std::ranges::find_if(
      root_calls, [&](const KindTime& it) { return it.kind == other && it.thread == thread; });
  return found == root_calls.end() || other == kind
             ? 0
             : std::min(times.net_ns(found->ns), times.wall_ns);
}

void MeasuredStep::clear() {
  times = {};
  kind = kNoKind;
  thread = 0;
  any_gc_ns = unusual_eval_ns = 0;
  own_ns.clear();
  root_calls.clear();
  scopes_ns.clear();
  other.chains.clear();
}

void SlowStepDetector::add(std::unique_ptr<MeasuredStep>& step, const Process& process) {
  saw_start_ |= step->times.number == 0;
  window_.push_back(std::move(step));
  if (window_.size() == kWindowSteps) release(kWindowSteps / 2, process);
  if (spare_.empty()) spare_.push_back(std::make_unique<MeasuredStep>());
  step = std::move(spare_.back());
  spare_.pop_back();
}

StepTimes* SlowStepDetector::find(uint64_t number) {
  StepTimes* found = nullptr;
  for (auto it = window_.rbegin(); it != window_.rend() && (*it)->times.number >= number; ++it) {
    found = &(*it)->times;
  }
  return found;
}

void SlowStepDetector::release(size_t count, const Process& process) {
  std::map<KindIndex, std::vector<MeasuredStep*>> released_by_kind;
  std::map<KindIndex, StepBaseline> baselines;
  std::map<KindIndex, std::vector<MeasuredStep*>> by_kind;
  for (size_t i = 0; i < window_.size(); ++i) {
    MeasuredStep& step = *window_[i];
    step.times.warmup = step.times.number == 0 && window_.size() > 1;
    by_kind[step.kind].push_back(&step);
    if (i < count) released_by_kind[step.kind].push_back(&step);
    if (!step.times.warmup) baselines[step.kind].steps.push_back(&step);
  }
  for (auto& [kind, baseline] : baselines) {
    if (baseline.steps.size() < kEarlierSteps) {
      for (const MeasuredStep& step : earlier_[kind]) baseline.steps.push_back(&step);
    }
    if (baseline.steps.size() >= kFewestStepsToCompare) mark_slow_steps(by_kind[kind], baseline);
  }
  const std::span released(window_.data(), count);
  bool warming = false;
  for (const auto& measured : released) {
    StepTimes& step = measured->times;
    // A step that holds other work is slow for that reason, however early it comes.
    if (step.slow && measured->unusual_eval_ns == 0) {
      const bool starts_kind = saw_start_ && earlier_[measured->kind].empty() &&
                               measured.get() == released_by_kind[measured->kind].front();
      step.warmup |= starts_kind || (warming && step.number < kMostWarmupSteps);
    }
    warming = step.warmup && step.slow;
    step.slow &= !step.warmup;
    if (!step.slow) step.excess_ns = 0;
  }
  for (const auto& measured : released) {
    if (measured->times.slow) {
      baselines[measured->kind].find_cause(*measured, process);
    } else if (measured->unusual_eval_ns != 0 && !measured->times.warmup) {
      measured->times.cause_type = CauseType::kKind;
      measured->times.cause = process.kinds[kEval];
    }
  }
  for (const auto& step : released) take_(*step);
  for (auto& [kind, steps] : released_by_kind) {
    std::erase_if(steps, [](auto* it) { return it->times.warmup; });
    std::deque<MeasuredStep>& earlier = earlier_[kind];
    for (MeasuredStep* step : std::span(steps).last(std::min(steps.size(), kEarlierSteps))) {
      earlier.push_back(std::move(*step));
      if (earlier.size() > kEarlierSteps) earlier.pop_front();
    }
  }
  std::ranges::move(released, std::back_inserter(spare_));
  window_.erase(window_.begin(), window_.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace opscope::analysis
