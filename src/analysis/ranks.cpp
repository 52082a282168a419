#include "analysis/ranks.h"

#include <unordered_map>

#include "analysis/function_times.h"
#include "analysis/kernel_names.h"
#include "model/collectives.h"
#include "model/open_steps.h"
#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

constexpr size_t kEarlySteps = 500;

struct SelfTimes {
  std::unordered_map<uint64_t, int64_t> slices;  // The context, then a byte for the activity.
  std::unordered_map<NameIndex, int64_t> calls;
  std::unordered_map<StackIndex, int64_t> stacks;

  void take(SelfTimes& other) {
    for (const auto& [key, ns] : other.slices) slices[key] += ns;
    for (const auto& [name, ns] : other.calls) calls[name] += ns;
    for (const auto& [stack, ns] : other.stacks) stacks[stack] += ns;
    other = SelfTimes();  // Cleared, it would keep its buckets, and every step would walk them.
  }
};

class RankAnalysis : public AnalysisOf<RankAnalysis, RankStats> {
 public:
  using AnalysisOf::AnalysisOf;

  // A step that a budget left without detail shows no collectives, and so no waiting.
  void on_events(std::span<const Event> events) override {
    if (process().budget == 0) return AnalysisOf::on_events(events);
    for (const Event& event : events) {
      if (event.coverage != Coverage::kPhasesOnly) AnalysisOf::on_events({&event, 1});
    }
  }

  void on_span(const Event& span) {
    if (!span.is_call()) return;
    if (collective_names_.of(process(), span.id)) return;
    open_self_.calls[span.id] += options_.net_ns(span.self_ns, span.recorder.self_ns);
  }

  void on_collective(const Event& event) {
    const CollectiveType& type = *event.signature->collective;
    if (event.collective.state != CollectiveState::kFinished ||
        (is_point_to_point(type.kind) && !event.collective.is_inferred))
      return;
    const auto [group, is_new] = groups_.try_emplace(
        type.ranks.empty() ? "" : type.group + ":" + type.ranks, groups_.size());
    if (is_new) times_.groups.push_back(group->first);
    collectives_.push_back({event.collective.issued_ns, event.start_ns, event.duration_ns(),
                            event.id, group->second, event.collective.is_inferred});
  }

  void on_sample(const Event& sample) {
    const bool is_plain = sample.activity == Activity::kOther || sample.activity == Activity::kData;
    if (is_plain && sample.sample.is_main_thread) open_self_.stacks[sample.id] += sample.sample.ns;
  }

  void on_slice(const Event& slice) {
    threads_.of(process(), slice.step).add(slice);
    if (slice.context == kOutside) return;
    open_self_.slices[uint64_t{slice.context} << 8U | static_cast<uint8_t>(slice.activity)] +=
        options_.net_ns(slice.duration_ns(), slice.recorder.total_ns);
  }

  void on_step(const Event& step) {
    const bool is_complete = step.step_info.complete;
    (is_complete ? times_.steps : partial_steps_)
        .push_back({step.step, step.start_ns, step.duration_ns(),
                    threads_.take(process(), step).end_step(step).first});
    const bool is_start_up = is_complete && step.step == 0 && !process().is_imported;
    has_start_up_ |= is_start_up;
    (is_start_up ? start_up_self_ : is_complete ? steady_self_ : partial_self_).take(open_self_);
  }

  void on_work(const Event& work) {
    const bool communicates =
        work.kind == EventKind::kKernel && communication_.of(process(), work.id);
    if (!communicates && work.has_launch) {
      auto& sums = times_.device_ns;
      auto sum = std::ranges::lower_bound(sums, std::pair(work.step, INT64_MIN));
      if (sum == sums.end() || sum->first != work.step) sum = sums.emplace(sum, work.step, 0);
      sum->second += work.duration_ns();
    }
  }

  void finish(const ModuleTree& tree) override {
    times_.rank = process().rank;
    times_.pid = process().pid;
    times_.marked_steps = process().marked_steps;
    times_.file = process().file;
    times_.skips_first = has_start_up_ && times_.steps.size() > 1;
    const SelfTimes* self = has_start_up_ && !times_.skips_first ? &start_up_self_ : &steady_self_;
    if (times_.steps.empty()) {
      times_.steps = std::move(partial_steps_);
      self = &partial_self_;
    }
    assign_collectives_to_steps();
    if (times_.steps.empty() || (!process().takes_steps() && times_.collectives.empty())) return;
    for (const auto& [key, ns] : self->slices) {
      const size_t node = tree.node_of(static_cast<ContextIndex>(key >> 8U));
      times_.module_ns[{tree.label(node), static_cast<Activity>(key & 0xffU)}] += ns;
    }
    for (const auto& [id, ns] : self->calls) times_.call_ns[name(id)] += ns;
    FunctionNamer functions(process());
    for (const auto& [stack, ns] : self->stacks) {
      const FunctionName function = FunctionTime{functions.chain_of(stack), {}}.subject();
      if (function.type == FunctionType::kOwn)
        times_.function_ns[function.name + " (" + without_folder(function.source) + ")"] += ns;
    }
    result_.ranks.push_back(std::move(times_));
  }

 private:
  struct IssuedCollective {
    int64_t issued_ns;  // When the CPU asked for it, which tells its step.
    int64_t start_ns;
    int64_t duration_ns;
    NameIndex name;
    uint32_t group;
    bool is_inferred;
  };

  void assign_collectives_to_steps() {
    std::ranges::stable_sort(collectives_, {}, &IssuedCollective::issued_ns);
    std::map<NameIndex, std::string> short_names;
    auto call = collectives_.begin();
    for (size_t i = 0; i < times_.steps.size() && call != collectives_.end(); ++i) {
      const RankStep step = times_.steps[i];
      for (; call != collectives_.end() && call->issued_ns < step.start_ns + step.wall_ns; ++call) {
        if (call->issued_ns < step.start_ns) continue;
        const auto [found, is_new] = short_names.try_emplace(call->name);
        if (is_new) {
          // As the backend names its range.
          const std::string& own = name(call->name);
          found->second = call->is_inferred
                              ? short_kernel_name(own)
                              : own.substr(0, own.find(':') + 1) + collective_kind(own);
        }
        times_.collectives.push_back(
            {step.number, found->second, call->group, call->start_ns, call->duration_ns});
      }
    }
  }

  NameClassifier<bool> collective_names_{is_cpu_collective};
  NameClassifier<bool> communication_{is_communication_kernel};
  RankTimes times_;
  std::map<std::string, uint32_t> groups_;
  std::vector<IssuedCollective> collectives_;
  PackedVector<RankStep> partial_steps_;
  OpenSteps<ThreadActivities> threads_;
  bool has_start_up_ = false;
  SelfTimes open_self_;
  SelfTimes start_up_self_;
  SelfTimes steady_self_;
  SelfTimes partial_self_;
};

class EarlyRankAnalysis : public RankAnalysis {
 public:
  using RankAnalysis::RankAnalysis;

  void on_events(std::span<const Event> events) override {
    if (!process().rank) return;
    size_t count = 0;
    while (count < events.size() && steps_ < kEarlySteps) {
      const Event& event = events[count++];
      steps_ += event.kind == EventKind::kStep && event.coverage != Coverage::kPhasesOnly ? 1 : 0;
    }
    RankAnalysis::on_events(events.first(count));
  }

 private:
  size_t steps_ = 0;
};

}  // namespace

void RankStats::finalize(const ReportOptions& /*options*/) {
  join_windows(
      ranks,
      [](const RankTimes& it) {
        return ProcessWindow{it.pid, it.rank, it.marked_steps};
      },
      [](RankTimes& times, RankTimes& later) {
        times.steps.append(later.steps);
        for (size_t i = 0; i < later.collectives.size(); ++i) {
          CollectiveCall call = later.collectives[i];
          call.group += static_cast<uint32_t>(times.groups.size());
          times.collectives.push_back(std::move(call));
        }
        append(times.groups, later.groups);
        append(times.device_ns, later.device_ns);
        std::ranges::sort(times.device_ns);
        add_by_key(times.module_ns, later.module_ns);
        add_by_key(times.call_ns, later.call_ns);
      });
  const auto is_in_no_group = [](const RankTimes& it) {
    return !it.rank && it.collectives.empty();
  };
  // Beside ranks, such a process is their launcher. Several alone are compared as they are.
  if (ranks.size() == 1 || !std::ranges::all_of(ranks, is_in_no_group)) {
    std::erase_if(ranks, is_in_no_group);
  }
  std::ranges::stable_sort(ranks, {}, &RankTimes::rank);
  if (!ranks.empty()) comparison = compare_ranks(ranks);
}

std::unique_ptr<Analysis> make_analysis(RankStats& result, const ReportOptions& options) {
  return std::make_unique<RankAnalysis>(result, options);
}

std::unique_ptr<Analysis> make_analysis(EarlyRankStats& result, const ReportOptions& options) {
  return std::make_unique<EarlyRankAnalysis>(result, options);
}

}  // namespace opscope::analysis
