#include "analysis/modules.h"

#include <tuple>
#include <unordered_map>

#include "analysis/covered_time.h"
#include "analysis/module_folding.h"
#include "analysis/origins.h"
#include "model/open_steps.h"

namespace opscope::analysis {
namespace {

class ModuleAnalysis : public AnalysisOf<ModuleAnalysis, ModuleStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.is_module_call()) ++grown_to(sums_of(span).calls, span.context);
    if (span.flops != 0) grown_to(sums_of(span).own, span.context) += {.flops = span.flops};
  }

  void on_work(const Event& work) {
    const bool is_forward = work.direction == Direction::kForward;
    Sums& sums = sums_of(work);
    work.split(work.duration_ns(), [&](ContextIndex context, int64_t ns) {
      ModuleTimes& own = grown_to(sums.own, context);
      (is_forward ? own.device_forward_ns : own.device_backward_ns) += ns;
      if (is_fused(work))
        sums.fused[work.signature->serial].of(work)[context].device_fused_ns += ns;
    });
  }

  void on_collective(const Event& event) {
    if (event.collective.state != CollectiveState::kFinished) return;
    // Every step has its collectives, so those that lack modules are left to the sample.
    if (event.coverage != Coverage::kPhasesOnly)
      grown_to(sums_of(event).own, event.context).comm_ns += event.duration_ns();
  }

  void on_slice(const Event& slice) {
    const bool is_forward = slice.direction == Direction::kForward;
    const bool has_modules = slice.coverage != Coverage::kPhasesOnly;
    const int64_t recorder_ns = slice.recorder.total_ns;
    Sums& sums = sums_of(slice);
    sample_size_.on_slice(slice);
    if (is_fused(slice)) [[unlikely]] {
      sums.fused[slice.signature->serial].of(slice)[slice.context].fused_ns += slice.duration_ns();
    }
    if (is_forward &&
        (has_modules ? slice.context == kOutside : slice.activity != Activity::kForward)) {
      outside_recorder_ns_.of(process(), slice.step) += recorder_ns;
      return;
    }
    in_modules_or_backward_.add(slice.start_ns, slice.end_ns);
    first_ns_ = std::min(first_ns_, slice.start_ns);
    if (process().has_concurrent_steps)
      in_requests_ns_.of(process(), slice.step) += slice.duration_ns();
    ModuleTimes& own = grown_to(sums.own, slice.context);
    (is_forward ? own.forward_recorder_ns : own.backward_recorder_ns) += recorder_ns;
    if (slice.context != kOutside || !has_modules) {
      in_modules_.add(slice.start_ns, slice.end_ns);
    } else if (slice.coverage == Coverage::kOwnStep) {
      return;  // Threads overlap there, so it is worked out at the end.
    }
    (is_forward ? own.forward_ns : own.backward_ns) += slice.duration_ns();
    if (slice.direction != Direction::kRecompute) return;
    own.recompute_ns += slice.duration_ns();
    own.recompute_recorder_ns += recorder_ns;
  }

  void on_step(const Event& step) {
    sample_size_.on_step(step);
    const int64_t recorder_ns =
        outside_recorder_ns_.take(process(), step) + step.step_info.unsliced_recorder_ns;
    all_outside_recorder_ns_ += recorder_ns;
    int64_t busy_ns = in_modules_or_backward_.total_ns();
    busy_ns -= std::exchange(busy_before_step_ns_, busy_ns);
    if (process().has_concurrent_steps) busy_ns = in_requests_ns_.take(process(), step);
    const int64_t start_ns = step.step == 0 ? std::max(step.start_ns, first_ns_) : step.start_ns;
    if (!step.step_info.complete || start_ns > step.end_ns) return;
    const int64_t outside_ns = std::max<int64_t>(0, step.end_ns - start_ns - busy_ns);
    outside_in_steps_ns_ += outside_ns;
    outside_in_steps_recorder_ns_ += std::min(outside_ns, recorder_ns);
  }

  void finish(const ModuleTree& tree) override {
    const Extrapolation to_all = sample_size_.extrapolation(process());
    const Sums& sample = sums_.at(static_cast<size_t>(Coverage::kSample));
    for (ContextIndex context = 0; context < sample.own.size(); ++context) {
      grown_to(own_, context) += sample.own[context].extrapolated(to_all);
    }
    for (ContextIndex context = 0; context < sample.calls.size(); ++context) {
      grown_to(calls_, context) += to_all.count(sample.calls[context]);
    }
    const int64_t busy_ns = in_modules_or_backward_.total_ns();
    // A launcher or a worker only waits. A replay's work is in modules that are not called.
    if (busy_ns == 0 && own_.size() <= 1) return;
    ModuleTimes& outside = result_.outside = grown_to(own_, kOutside);
    outside.forward_ns = std::max<int64_t>(0, process().wall_ns - busy_ns);
    outside.forward_recorder_ns = std::min(outside.forward_ns, all_outside_recorder_ns_);
    const int64_t sampled_ns = sample.own.empty() ? 0 : sample.own[kOutside].backward_ns;
    outside.backward_ns += std::max<int64_t>(0, busy_ns - in_modules_.total_ns()) - sampled_ns;
    outside.backward_recorder_ns = std::min(outside.backward_ns, outside.backward_recorder_ns);
    result_.outside_in_steps_ns = outside_in_steps_ns_;
    result_.outside_in_steps_recorder_ns = outside_in_steps_recorder_ns_;
    std::vector<ModuleTotals> totals = totals_by_node(tree);
    for (const auto& entry : sums_.front().fused) add_fused_times(tree, entry.second, {}, totals);
    for (const auto& entry : sample.fused) add_fused_times(tree, entry.second, to_all, totals);
    keep_those_that_ran(tree, std::move(totals));
  }

 private:
  using FusedKernel = SumWithOrigin<std::map<ContextIndex, ModuleTimes>>;

  struct Sums {
    // By context.
    std::vector<ModuleTimes> own;
    std::vector<uint64_t> calls;
    std::unordered_map<uint64_t, FusedKernel> fused;  // By signature.
  };

  Sums& sums_of(const Event& event) { return sums_[static_cast<size_t>(event.coverage)]; }

  static bool is_fused(const Event& event) {
    return event.origin() != nullptr && event.origin()->shares.size() > 1;
  }

  /// For a module that holds all of the kernel, its time is no estimate.
  void add_fused_times(const ModuleTree& tree, const FusedKernel& kernel,
                       const Extrapolation& to_all, std::vector<ModuleTotals>& totals) {
    std::map<size_t, std::pair<size_t, ModuleTimes>> by_node;  // With its count of shares.
    for (const KernelOrigin::Share& share : kernel.origin.shares) {
      const auto own = kernel.sum.find(share.context);
      const auto add_to = [&](size_t node) {
        ++by_node[node].first;
        if (own != kernel.sum.end()) by_node[node].second += own->second;
      };
      if (share.context == kOutside) add_to(kNoNode);
      for (ContextIndex at = share.context; at != kOutside; at = process().contexts[at].caller) {
        std::ranges::for_each(tree.entered_by(at), add_to);
      }
    }
    for (const auto& [node, part] : by_node) {
      if (part.first == kernel.origin.shares.size()) continue;
      (node == kNoNode ? result_.outside : totals[node].times) += part.second.extrapolated(to_all);
    }
  }

  std::vector<ModuleTotals> totals_by_node(const ModuleTree& tree) {
    const std::vector<ModuleTimes> times = tree.inclusive(own_);
    std::vector<ModuleTotals> totals;
    for (const ModuleNode& node : tree.nodes()) {
      totals.push_back({node.parent, node.parent == kNoNode ? node.root : node.segment, node.type,
                        0, times[totals.size()], 0, node.shared, node.compiled});
    }
    for (ContextIndex context = 1; context < process().contexts.size(); ++context) {
      ModuleTotals& module = totals[tree.node_of(context)];
      module.self_ns += grown_to(own_, context).total_ns();
      module.self_recorder_ns += own_[context].recorder_ns();
      if (tree.is_own_call(context)) module.calls += grown_to(calls_, context);
    }
    return totals;
  }

  void keep_those_that_ran(const ModuleTree& tree, std::vector<ModuleTotals> totals) {
    // Children follow their parents, so going backwards finishes each before its parent.
    std::vector<std::vector<size_t>> children(totals.size());
    std::vector<size_t> roots;
    for (size_t node = totals.size(); node-- > 0;) {
      const ModuleTimes& times = totals[node].times;
      const bool has_run =
          times.total_ns() != 0 || times.device_ns() != 0 || totals[node].calls != 0;
      if (!has_run && children[node].empty()) continue;
      (totals[node].parent == kNoNode ? roots : children[totals[node].parent]).push_back(node);
    }
    std::vector<size_t> kept;
    const auto keep = [&](std::vector<size_t>& siblings, size_t parent) {
      std::ranges::stable_sort(siblings, {}, [&](size_t node) { return tree.nodes()[node].order; });
      for (const size_t node : siblings) {
        kept.push_back(node);
        result_.modules.emplace_back(std::move(totals[node])).parent = parent;
      }
    };
    keep(roots, kNoNode);
    for (size_t parent = 0; parent < kept.size(); ++parent) keep(children[kept[parent]], parent);
  }

  std::array<Sums, 3> sums_;  // By Coverage. The sample stands for the last.
  // The sample is added to these in the end.
  std::vector<ModuleTimes>& own_ = sums_.front().own;
  std::vector<uint64_t>& calls_ = sums_.front().calls;
  SampleSize sample_size_;
  OpenSteps<int64_t> outside_recorder_ns_;
  CoveredTime in_modules_;
  CoveredTime in_modules_or_backward_;
  OpenSteps<int64_t> in_requests_ns_;
  int64_t first_ns_ = INT64_MAX;
  int64_t busy_before_step_ns_ = 0;
  int64_t outside_in_steps_ns_ = 0;
  int64_t outside_in_steps_recorder_ns_ = 0;
  int64_t all_outside_recorder_ns_ = 0;
};

}  // namespace

ModuleTimes& ModuleTimes::operator+=(const ModuleTimes& other) {
  forward_ns += other.forward_ns;
  backward_ns += other.backward_ns;
  recompute_ns += other.recompute_ns;
  device_forward_ns += other.device_forward_ns;
  device_backward_ns += other.device_backward_ns;
  flops = add_saturating(flops, other.flops);
  fused_ns += other.fused_ns;
  device_fused_ns += other.device_fused_ns;
  forward_recorder_ns += other.forward_recorder_ns;
  backward_recorder_ns += other.backward_recorder_ns;
  recompute_recorder_ns += other.recompute_recorder_ns;
  comm_ns += other.comm_ns;
  return *this;
}

ModuleTimes ModuleTimes::extrapolated(const Extrapolation& to_all) const {
  return {to_all.ns(forward_ns, forward_recorder_ns),
          to_all.ns(backward_ns, backward_recorder_ns),
          to_all.ns(recompute_ns, recompute_recorder_ns),
          to_all.device_ns(device_forward_ns),
          to_all.device_ns(device_backward_ns),
          to_all.flops(flops),
          to_all.ns(fused_ns),
          to_all.device_ns(device_fused_ns),
          forward_recorder_ns,
          backward_recorder_ns,
          recompute_recorder_ns,
          to_all.device_ns(comm_ns)};
}

ModuleTotals& ModuleTotals::operator+=(const ModuleTotals& other) {
  calls += other.calls;
  times += other.times;
  self_ns += other.self_ns;
  self_recorder_ns += other.self_recorder_ns;
  shared |= other.shared;
  compiled |= other.compiled;
  return *this;
}

ModuleTimes ModuleStats::total() const {
  ModuleTimes sum = outside;
  for (const ModuleTotals& module : modules) {
    if (module.parent == kNoNode) sum += module.times;
  }
  return sum;
}

std::pair<std::string, std::string> ModuleStats::root_and_path(size_t module) const {
  std::string reversed;
  for (; modules[module].parent != kNoNode; module = modules[module].parent) {
    reversed.append(modules[module].segment.rbegin(), modules[module].segment.rend()) += '.';
  }
  if (!reversed.empty()) reversed.pop_back();
  return {modules[module].segment, {reversed.rbegin(), reversed.rend()}};
}

void ModuleStats::merge(ModuleStats&& later) {
  outside += later.outside;
  outside_in_steps_ns += later.outside_in_steps_ns;
  outside_in_steps_recorder_ns += later.outside_in_steps_recorder_ns;
  if (later.modules.empty()) return;
  std::map<std::tuple<size_t, std::string, std::string>, size_t> known;
  for (size_t i = 0; i < modules.size(); ++i) {
    known[{modules[i].parent, modules[i].segment, modules[i].type}] = i;
  }
  std::vector<size_t> positions;
  for (ModuleTotals& module : later.modules) {
    if (module.parent != kNoNode) module.parent = positions[module.parent];
    if (const auto same = known.find({module.parent, module.segment, module.type});
        same != known.end()) {
      modules[positions.emplace_back(same->second)] += module;
    } else {
      positions.push_back(modules.size());
      modules.push_back(std::move(module));
    }
  }
}

void ModuleStats::finalize(const ReportOptions& options) {
  if (options.fold) modules = fold_numbered_siblings(modules);
  std::vector<size_t> parents(modules.size());
  std::ranges::transform(modules, parents.begin(), &ModuleTotals::parent);
  const std::vector<PreorderRange> ranges = preorder_ranges(parents);
  std::vector<ModuleTotals> ordered(modules.size());
  for (size_t i = 0; i < modules.size(); ++i) {
    if (parents[i] != kNoNode) modules[i].parent = ranges[parents[i]].first;
    ordered[ranges[i].first] = std::move(modules[i]);
  }
  modules = std::move(ordered);
}

std::unique_ptr<Analysis> make_analysis(ModuleStats& result, const ReportOptions& options) {
  return std::make_unique<ModuleAnalysis>(result, options);
}

}  // namespace opscope::analysis
