#include "views/step_profile.h"

#include <functional>
#include <numeric>
#include <utility>

#include "model/module_tree.h"
#include "views/modules.h"
#include "views/statistics.h"

namespace opscope::views {
namespace {

constexpr size_t kMostSampledSteps = 256;

Typical typical_of(const std::vector<double>& values) {
  constexpr double kMedianInefficiency = 1.25;
  return {median(values),
          kMedianInefficiency * spread(values) / std::sqrt(static_cast<double>(values.size()))};
}

/// One line's values in each step.
struct LineSeries {
  explicit LineSeries(size_t steps) : total(steps), own(steps), device(steps), calls(steps) {}

  void add_to(std::vector<ProfileLine>& lines, ProfileLine line) const {
    line.total = typical_of(total);
    line.own = typical_of(own);
    line.device = typical_of(device);
    line.calls =
        std::accumulate(calls.begin(), calls.end(), 0.0) / static_cast<double>(calls.size());
    lines.push_back(std::move(line));
  }

  std::vector<double> total;
  std::vector<double> own;
  std::vector<double> device;
  std::vector<double> calls;
};

}  // namespace

StepSampler::Cost& StepSampler::owner_cost(Sample& sample, ContextIndex context,
                                           Activity activity) {
  return context == kOutside ? sample.by_activity[static_cast<size_t>(activity)]
                             : grown_to(sample.by_context, context);
}

void StepSampler::on_span(const Event& span) {
  if (span.is_call()) {
    Cost& cost = grown_to(open_.by_name, span.id);
    cost.ns += static_cast<float>(span.self_ns);
    ++cost.calls;
  } else if (span.kind == EventKind::kModule && span.direction == Direction::kForward) {
    ++grown_to(open_.by_context, span.context).calls;
  }
}

void StepSampler::on_slice(const Event& slice) {
  owner_cost(open_, slice.context, slice.activity).ns += static_cast<float>(slice.duration_ns());
}

void StepSampler::on_work(const Event& work) {
  Sample* sample = &open_;
  if (work.has_launch && work.work.launch_start_ns < open_.step.start_ns) {
    const auto found = std::find_if(samples_.rbegin(), samples_.rend(), [&](const Sample& it) {
      return it.step.start_ns <= work.work.launch_start_ns &&
             work.work.launch_start_ns < it.step.end_ns;
    });
    if (found == samples_.rend()) return;
    sample = &*found;
  }
  const Event& from = work;
  const auto ns = static_cast<float>(work.duration_ns());
  owner_cost(*sample, from.context, from.activity).device_ns += ns;
  if (from.work.innermost != 0) grown_to(sample->by_name, from.work.innermost).device_ns += ns;
}

void StepSampler::on_step(const Event& step) {
  Sample ended = std::exchange(open_, {});
  open_.step.start_ns = step.end_ns;
  ended.step = step;
  // Whole steps come first, then those with operators, then a pick that follows no period.
  ended.rank = (step.step_info.complete ? 0 : uint64_t{2} << 62U) |
               (step.step_info.level > Level::kModules ? 0 : uint64_t{1} << 62U) |
               (step.step * 0x9e3779b97f4a7c15U) >> 2U;
  samples_.push_back(std::move(ended));
  if (samples_.size() <= kMostSampledSteps) return;
  samples_.erase(
      std::max_element(samples_.begin(), samples_.end(),
                       [](const Sample& a, const Sample& b) { return a.rank < b.rank; }));
}

void StepSampler::add_modules(const Process& process, StepProfile& profile) {
  const ModuleTree tree(process);
  const size_t steps = samples_.size();
  std::vector<LineSeries> nodes(tree.nodes().size(), LineSeries(steps));
  LineSeries outside(steps);
  for (ContextIndex context = 1; context < process.contexts.size(); ++context) {
    const std::vector<size_t> including = tree.including(context);
    for (size_t i = 0; i < steps; ++i) {
      const Cost cost = grown_to(samples_[i].by_context, context);
      nodes[tree.node_of(context)].own[i] += cost.ns;
      if (tree.is_own_call(context)) nodes[tree.node_of(context)].calls[i] += cost.calls;
      outside.total[i] -= cost.ns;
      for (const size_t node : including) {
        nodes[node].total[i] += cost.ns;
        nodes[node].device[i] += cost.device_ns;
      }
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    const ModuleTree::Node& node = tree.nodes()[index];
    nodes[index].add_to(profile.modules,
                        {node.path.empty() ? node.root : node.path, node.root, node.parent});
  }
  for (const auto& [activity, label] :
       {std::pair(Activity::kData, kDataLabel), std::pair(Activity::kOptimizer, kOptimizerLabel)}) {
    LineSeries series(steps);
    for (size_t i = 0; i < steps; ++i) {
      const Cost cost = std::exchange(owner_cost(samples_[i], kOutside, activity), {});
      series.total[i] = series.own[i] = cost.ns;
      series.device[i] = cost.device_ns;
      outside.total[i] -= cost.ns;
    }
    series.add_to(profile.modules, {std::string(label), ""});
  }
  for (size_t i = 0; i < steps; ++i) {
    const auto wall_ns = static_cast<double>(samples_[i].step.end_ns - samples_[i].step.start_ns);
    outside.own[i] = outside.total[i] = std::max(0.0, outside.total[i] + wall_ns);
    for (const Cost& cost : samples_[i].by_activity) outside.device[i] += cost.device_ns;
  }
  outside.add_to(profile.modules, {std::string(kOutsideLabel), ""});
}

void StepSampler::add_operators(const Process& process, StepProfile& profile) {
  size_t names = 0;
  for (const Sample& sample : samples_) names = std::max(names, sample.by_name.size());
  for (size_t name = 1; name < names; ++name) {
    LineSeries series(samples_.size());
    for (size_t i = 0; i < samples_.size(); ++i) {
      if (name >= samples_[i].by_name.size()) continue;
      const Cost& cost = samples_[i].by_name[name];
      series.total[i] = series.own[i] = cost.ns;
      series.device[i] = cost.device_ns;
      series.calls[i] = cost.calls;
    }
    if (quantile(series.calls, 1) > 0) series.add_to(profile.operators, {process.names[name], ""});
  }
}

StepProfile StepSampler::take_profile(const Process& process) {
  const auto keep_if_any = [this](auto is_wanted) {
    if (std::none_of(samples_.begin(), samples_.end(), is_wanted)) return;
    std::erase_if(samples_, std::not_fn(is_wanted));
  };
  keep_if_any([](const Sample& it) { return it.step.step_info.complete; });
  keep_if_any([](const Sample& it) { return it.step.step != 0; });  // That one warms up.
  StepProfile profile;
  if (!samples_.empty()) {
    std::vector<double> walls_ns;
    for (const Sample& sample : samples_) {
      walls_ns.push_back(static_cast<double>(sample.step.end_ns - sample.step.start_ns));
    }
    profile.steps = samples_.size();
    profile.wall = typical_of(walls_ns);
    add_modules(process, profile);
    const auto has_operators = [](const Sample& it) {
      return it.step.step_info.level > Level::kModules;
    };
    profile.steps_with_operators = std::count_if(samples_.begin(), samples_.end(), has_operators);
    keep_if_any(has_operators);
    add_operators(process, profile);
  }
  open_ = {};
  samples_.clear();
  return profile;
}

}  // namespace opscope::views
