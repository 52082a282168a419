#include "analysis/step_profile.h"

#include <functional>
#include <utility>

#include "analysis/statistics.h"
#include "analysis/time_estimator.h"
#include "model/open_steps.h"

namespace opscope::analysis {
namespace {

constexpr size_t kMostSampledSteps = 256;  // Of each kind.
constexpr size_t kMostKinds = 16;

template <class Number>
struct StepCost {
  Number ns = 0;
  Number device_ns = 0;
  Number calls = 0;
  Number recorder_ns = 0;  // Taken out of `ns`.
  Number paging_ns = 0;

  StepCost& operator+=(const auto& other) {
    ns += other.ns;
    device_ns += other.device_ns;
    calls += other.calls;
    recorder_ns += other.recorder_ns;
    paging_ns += other.paging_ns;
    return *this;
  }

  /// Of the thread's own time. The work on a device is not a part of the step's.
  void subtract(const auto& part) {
    ns -= part.ns;
    recorder_ns -= part.recorder_ns;
    paging_ns -= part.paging_ns;
  }
};

struct SampledStep {
  Event step = {};
  uint64_t priority = 0;  // The lowest are kept.
  std::string inputs;     // Of its first root call.
  std::vector<StepCost<float>> by_context;
  std::vector<StepCost<float>> by_name;
  std::array<StepCost<float>, kActivities> by_activity = {};  // Of the time in no module.

  StepCost<float>& cost_of(ContextIndex context, Activity activity) {
    return context == kOutside ? by_activity[static_cast<size_t>(activity)]
                               : grown_to(by_context, context);
  }
  [[nodiscard]] bool has_operators() const { return step.step_info.level > Level::kModules; }
};

/// One module's or operator's costs in each step.
struct CostSeries {
  TimeSeries total;
  TimeSeries own;
  TimeSeries device;
  double calls = 0;

  void add(const auto& inclusive, const auto& exclusive) {
    total.add(inclusive);
    device.ns.push_back(inclusive.device_ns);
    own.add(exclusive);
    calls += exclusive.calls;
  }
  void add(const auto& cost) { add(cost, cost); }
};

ProfileTimes typical(const TimeEstimator& estimator, const CostSeries& series,
                     Statistic statistic) {
  return {estimator.typical(series.total, statistic), estimator.typical(series.own, statistic),
          median_time(series.device), ratio(series.calls, series.total.ns.size())};
}

/// A whole step seldom escapes preemption, so its fastest time is put together from its parts'.
void add_up_fastest(const ModuleTree& tree, const TimeEstimator& estimator,
                    std::span<const TimeSeries> contexts, TypicalStep& step) {
  std::vector<MedianTime> by_context(contexts.size());
  for (ContextIndex context = 1; context < contexts.size(); ++context) {
    by_context[context] = estimator.typical(contexts[context], Statistic::kFastest);
  }
  const std::vector<MedianTime> totals = tree.inclusive(std::move(by_context));
  for (size_t node = 0; node < totals.size(); ++node) step.regions[node].times.total = totals[node];
  step.wall = {};
  for (const ProfiledRegion& region : step.regions) step.wall += region.times.own;
}

class StepProfileAnalysis : public AnalysisOf<StepProfileAnalysis, StepProfiles> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    // torch's range around the optimizer ends just after its step.
    const bool is_late = span.kind == EventKind::kScope && span.step + 1 == next_step_;
    SampledStep* sample =
        is_late ? find_sample(span.step, span.start_ns) : &open_.of(process(), span.step);
    if (sample == nullptr) return;
    SampledStep& open = *sample;
    if (span.is_call()) {
      grown_to(open.by_name, span.id) +=
          net_cost<float>(span.self_ns, span.recorder.self_ns, span.recorder.paging_ns, 1);
    } else if (span.is_module_call()) {
      ++grown_to(open.by_context, span.context).calls;
    }
  }

  void on_slice(const Event& slice) {
    open_.of(process(), slice.step).cost_of(slice.context, slice.activity) +=
        net_cost<float>(slice.duration_ns(), slice.recorder.total_ns, slice.recorder.paging_ns, 0);
  }

  void on_inputs(const Event& call) {
    std::string& inputs = open_.of(process(), call.step).inputs;
    if (inputs.empty()) inputs = call.inputs();
  }

  void on_cpu_usage(const Event& usage) {
    if (usage.step == 0) return;
    measured_ns_ += usage.duration_ns();
    queued_ns_ += std::min(usage.cpu_usage.longest_queued_ns, usage.duration_ns());
  }

  void on_work(const Event& work) {
    SampledStep* sample = &open_.of(process(), work.step);
    if (work.has_launch && work.step < next_step_)
      sample = find_sample(work.step, work.work.launch_start_ns);
    if (sample == nullptr) return;
    const auto ns = static_cast<float>(work.duration_ns());
    work.split(work.duration_ns(), [&](ContextIndex context, int64_t part_ns) {
      sample->cost_of(context, work.activity).device_ns += static_cast<float>(part_ns);
    });
    if (work.work.innermost != 0) grown_to(sample->by_name, work.work.innermost).device_ns += ns;
  }

  void on_step(const Event& step) {
    SampledStep ended = open_.take(process(), step);
    if (step.step_info.complete) next_step_ = step.step + 1;
    if (step.coverage == Coverage::kPhasesOnly) return;
    if (kinds_.size() == kMostKinds && !kinds_.contains(step.id)) return;
    ended.step = step;
    // Whole steps come first, then those with operators, then a pick that follows no period.
    ended.priority = (step.step_info.complete ? 0 : uint64_t{2} << 62U) |
                     (ended.has_operators() ? 0 : uint64_t{1} << 62U) |
                     (step.step * 0x9e3779b97f4a7c15U) >> 2U;
    auto& [count, samples] = kinds_[step.id];
    ++count;
    samples.push_back(std::move(ended));
    if (samples.size() <= kMostSampledSteps) return;
    samples.erase(std::ranges::max_element(samples, {}, &SampledStep::priority));
  }

  void finish(const ModuleTree& tree) override {
    if (!process().takes_steps()) return;
    keep_in_all_kinds_if_any([](const SampledStep& it) { return it.step.step_info.complete; });
    // Step 0 warms up.
    keep_in_all_kinds_if_any([](const SampledStep& it) { return it.step.step != 0; });
    for (auto& [kind, steps] : kinds_) {
      samples_ = std::move(steps.second);
      if (samples_.empty()) continue;
      StepProfile profile{process().kinds[kind], process().window(), samples_.size(), steps.first};
      const std::vector<Event> sampled = sampled_steps();
      const TimeEstimator estimator(sampled, ratio(queued_ns_, measured_ns_));
      profile.conditions = {process().calibration_ns, estimator.preempted_share(),
                            process().torch_threads, usual_inputs()};
      profile.conditions.waited_share = estimator.waited_share();
      if (process().page_fault_ns > 0) {
        profile.conditions.paging = StepPaging::of(sampled, process().page_fault_ns);
      }
      add_regions(tree, estimator, profile);
      profile.has_operators = keep_if_any(std::mem_fn(&SampledStep::has_operators));
      add_operators(profile);
      const bool is_launcher = profile.by(Statistic::kMedian).operators.empty() &&
                               tree.nodes().empty() && !process().has_devices;
      if (!is_launcher) result_.profiles.push_back(std::move(profile));
    }
  }

 private:
  template <class Number>
  [[nodiscard]] StepCost<Number> net_cost(int64_t ns, int64_t recorder_ns, int64_t paging_ns,
                                          Number calls) const {
    const int64_t net_ns = options_.net_ns(ns, recorder_ns);
    return {static_cast<Number>(net_ns), 0, calls, static_cast<Number>(ns - net_ns),
            static_cast<Number>(paging_ns)};
  }

  [[nodiscard]] std::vector<Event> sampled_steps() const {
    std::vector<Event> steps(samples_.size());
    std::ranges::transform(samples_, steps.begin(), &SampledStep::step);
    return steps;
  }

  [[nodiscard]] std::string usual_inputs() const {
    std::map<std::string_view, size_t> counts;
    for (const SampledStep& sample : samples_) {
      if (2 * ++counts[sample.inputs] > samples_.size()) return sample.inputs;
    }
    return "";
  }

  SampledStep* find_sample(uint64_t step, int64_t at_ns) {
    for (auto& entry : kinds_) {
      std::vector<SampledStep>& samples = entry.second.second;
      const auto found = std::find_if(samples.rbegin(), samples.rend(), [&](const auto& it) {
        return it.step.step == step && at_ns < it.step.end_ns;
      });
      if (found != samples.rend()) return &*found;
    }
    return nullptr;
  }

  void keep_in_all_kinds_if_any(auto is_wanted) {
    const auto has_any = [&](auto& it) { return std::ranges::any_of(it.second.second, is_wanted); };
    if (std::ranges::none_of(kinds_, has_any)) return;
    for (auto& entry : kinds_) std::erase_if(entry.second.second, std::not_fn(is_wanted));
  }

  template <class Predicate>
  bool keep_if_any(Predicate is_wanted) {
    if (std::ranges::none_of(samples_, is_wanted)) return false;
    std::erase_if(samples_, std::not_fn(is_wanted));
    return true;
  }

  void add_regions(const ModuleTree& tree, const TimeEstimator& estimator, StepProfile& profile) {
    TimeSeries walls;
    std::vector<CostSeries> nodes(tree.nodes().size());
    std::map<RegionKind, CostSeries> others;
    std::vector<TimeSeries> contexts(process().contexts.size());
    for (SampledStep& sample : samples_) {
      auto outside = net_cost<double>(sample.step.duration_ns(), sample.step.step_info.recorder_ns,
                                      int64_t{1000} * sample.step.step_info.paging_us, 0);
      walls.add(outside);
      std::vector<StepCost<double>> by_context(contexts.size());
      sample.by_context.resize(contexts.size());
      std::vector<StepCost<double>> own(nodes.size());
      for (ContextIndex context = 1; context < by_context.size(); ++context) {
        StepCost<double>& cost = by_context[context] += sample.by_context[context];
        if (!tree.is_own_call(context)) cost.calls = 0;
        own[tree.node_of(context)] += cost;
        outside.subtract(cost);
        contexts[context].add(cost);
      }
      const std::vector<StepCost<double>> totals = tree.inclusive(std::move(by_context));
      for (size_t node = 0; node < nodes.size(); ++node) nodes[node].add(totals[node], own[node]);
      for (size_t i = 0; i < kActivities; ++i) {
        if (const auto kind = region_kind(static_cast<Activity>(i)); kind != RegionKind::kOutside) {
          others[kind].add(sample.by_activity[i]);
          outside.subtract(sample.by_activity[i]);
        } else {
          outside.device_ns += sample.by_activity[i].device_ns;
        }
      }
      outside.ns = std::max(0.0, outside.ns);
      outside.paging_ns = std::max(0.0, outside.paging_ns);
      others[RegionKind::kOutside].add(outside);
    }
    for (const Statistic statistic : kStatistics) {
      TypicalStep& step = profile.by(statistic);
      step.wall = estimator.typical(walls, statistic);
      for (size_t node = 0; node < nodes.size(); ++node) {
        step.regions.push_back({CodeRegion::of(tree, node), tree.nodes()[node].parent,
                                typical(estimator, nodes[node], statistic)});
      }
      for (const auto& [kind, series] : others) {
        // However slow a loader is, some steps may find a batch that was fetched ahead.
        const bool is_prefetched =
            kind == RegionKind::kDataLoading && statistic == Statistic::kFastest;
        step.regions.push_back(
            {{kind},
             kNoNode,
             typical(estimator, series, is_prefetched ? Statistic::kMean : statistic)});
      }
    }
    add_up_fastest(tree, estimator, contexts, profile.by(Statistic::kFastest));
  }

  void add_operators(StepProfile& profile) const {
    const TimeEstimator estimator(sampled_steps(), ratio(queued_ns_, measured_ns_));
    size_t names = 0;
    for (const SampledStep& sample : samples_) names = std::max(names, sample.by_name.size());
    for (NameIndex id = 1; id < names; ++id) {
      CostSeries series;
      for (const SampledStep& sample : samples_) {
        series.add(id < sample.by_name.size() ? sample.by_name[id] : StepCost<float>());
      }
      if (series.calls == 0) continue;
      for (const Statistic statistic : kStatistics) {
        profile.by(statistic).operators.emplace_back(name(id),
                                                     typical(estimator, series, statistic));
      }
    }
  }

  OpenSteps<SampledStep> open_;
  uint64_t next_step_ = 0;
  int64_t measured_ns_ = 0;  // By the scheduler's figures.
  int64_t queued_ns_ = 0;
  std::map<KindIndex, std::pair<uint64_t, std::vector<SampledStep>>> kinds_;  // With their counts.
  std::vector<SampledStep> samples_;  // Of the kind that is being finished.
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(StepProfiles& result, const ReportOptions& options) {
  return std::make_unique<StepProfileAnalysis>(result, options);
}

}  // namespace opscope::analysis
