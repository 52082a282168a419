#include "analysis/steps.h"

#include <deque>
#include <utility>

#include "model/open_steps.h"

namespace opscope::analysis {
namespace {

constexpr size_t kLongestInputs = 200;

class StepAnalysis : public AnalysisOf<StepAnalysis, StepStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.kind == EventKind::kScope && span.step >= next_step_ && process().budget == 0) {
      open(span).measured->scopes_ns[{span.id, span.context}] += span.duration_ns();
    }
    if (span.kind != EventKind::kPhase || span.id != static_cast<uint32_t>(Phase::kDataFetch))
      return;
    first_fetch_ns_ = std::min(first_fetch_ns_, span.start_ns);
    fetch_ns_ += span.duration_ns();
    ++fetches_;
    last_ns_ = span.end_ns;
  }

  void on_slice(const Event& slice) {
    auto& [measured, threads, samples] = open(slice);
    threads.add(slice);
    if (slice.activity == Activity::kGc) measured->any_gc_ns += slice.duration_ns();
    // With a budget, the steps that this one is compared with have no modules or scopes.
    if (process().budget != 0) return;
    grown_to(measured->own_ns, slice.context) +=
        static_cast<float>(options_.net_ns(slice.duration_ns(), slice.recorder.total_ns));
  }

  void on_inputs(const Event& call) {
    std::string& inputs = open(call).measured->times.inputs;
    if (inputs.size() >= kLongestInputs || call.inputs().empty()) return;
    inputs.append(inputs.empty() ? "" : "; ").append(call.inputs());
  }

  void on_root_call(const Event& call) { add_root_call(open(call).measured->root_calls, call); }

  void on_sample(const Event& sample) {
    if (sample.activity != Activity::kOther || !process().takes_steps()) return;
    open(sample).other_samples[{sample.thread, sample.id}] += SampledTime::of(sample);
  }

  void on_work(const Event& work) {
    // A device may run a step's work while the CPU is in a later one.
    StepTimes* step = work.has_launch ? detector_.find(work.step) : nullptr;
    (step != nullptr ? *step : open(work).measured->times).device_ns += work.duration_ns();
  }

  void on_collective(const Event& event) {
    if (event.collective.state != CollectiveState::kFinished) return;
    StepTimes* step = event.step < next_step_ ? detector_.find(event.step) : nullptr;
    (step != nullptr ? *step : open(event).measured->times).comm_ns += event.duration_ns();
    result_.has_collectives = true;
  }

  void on_memory(const Event& event) {
    const Event::Memory& change = event.memory;
    // Where there is an accelerator, its memory is the one that runs out.
    has_device_memory_ |= change.device != kCpu;
    if (!change.reported || (change.device == kCpu && has_device_memory_)) return;
    int64_t& peak_bytes = open(event).measured->times.peak_bytes;
    peak_bytes = std::max({peak_bytes, change.live_bytes, change.live_bytes - change.bytes});
  }

  void on_step(const Event& event) {
    last_ns_ = event.end_ns;
    open_.finish(process(), event, [&](OpenStep& it) { end_step(event, it); });
  }

  void finish(const ModuleTree& tree) override {
    steps_.short_windows = process().marked_steps && whole_steps_ < kFewestStepsToCompare ? 1 : 0;
    detector_.flush(process());
    for (StepTimes& step : latest_) steps_.kept.push_back(std::move(step));
    for (auto& [context, label] : steps_.cause_labels) label = tree.label(tree.node_of(context));
    if (!process().takes_steps()) {
      result_ = {};
      steps_ = {};
    }
    steps_.window = process().window();
    result_.processes.push_back(std::move(steps_));
    if (process().role == kDataWorkerRole && fetch_ns_ > 0) {
      result_.workers = 1;
      result_.worker_batches = fetches_;
      result_.worker_ns = last_ns_ - first_fetch_ns_;
      result_.worker_busy_ns = std::min(fetch_ns_, result_.worker_ns);
    }
  }

 private:
  struct OpenStep {
    std::unique_ptr<MeasuredStep> measured = std::make_unique<MeasuredStep>();
    ThreadActivities threads;
    std::map<std::pair<uint32_t, StackIndex>, SampledTime> other_samples;  // By thread and stack.

    void clear() {
      measured->clear();
      threads.clear();
      other_samples.clear();
    }
  };

  void end_step(const Event& event, OpenStep& open) {
    auto& [measured, threads, samples] = open;
    MeasuredStep& ended = *measured;
    if (!event.step_info.complete) {
      if (process().has_concurrent_steps && event.step == 0 && next_step_ == 0) {
        result_.start_up_ns += event.duration_ns();  // Up to the first request.
      }
      // Such as a last evaluation. A part of a training step says nothing.
      std::erase_if(ended.root_calls, [](const KindTime& it) { return it.kind == kTrain; });
      ended.times.taken_out[Activity::kOther] = options_.raw ? 0 : event.step_info.recorder_ns;
      ended.times.wall_ns = event.duration_ns() - ended.times.taken_out.total_ns();
      return add_calls(ended, &KindStats::steady);
    }
    next_step_ = event.step + 1;
    ++whole_steps_;
    auto [own, elsewhere] = threads.end_step(event);
    // The loop's thread may wait, unseen, for a pass that runs on another.
    for (const Activity pass : {Activity::kBackward, Activity::kForward}) {
      const int64_t unseen_ns =
          std::max<int64_t>(0, std::min(elsewhere[pass] - own[pass], own[Activity::kOther]));
      own[pass] += unseen_ns;
      own[Activity::kOther] -= unseen_ns;
    }
    ++result_.rules[rule_of(own)];
    result_.has_requests |= event.step_info.is_request;
    ended.kind = event.id;
    ended.thread = event.thread;
    if (event.step_info.has_named_kind) {
      for (KindTime& calls : ended.root_calls) calls.kind = event.id;
    }
    ended.times.number = event.step;
    ended.times.kind = process().kinds[event.id];
    ended.times.level = event.step_info.level;
    const ActivityTimes recorder = threads.recorder_times(event, own);
    ended.times.recorder_ns = recorder.total_ns();
    if (!options_.raw) ended.times.taken_out = recorder;
    for (size_t i = 0; i < kActivities; ++i)
      ended.times.activities[i] = own[i] - ended.times.taken_out[i];
    ended.times.wall_ns = event.duration_ns() - ended.times.taken_out.total_ns();
    ended.times.preempted_ns = std::min(event.step_info.preempted_ns, event.duration_ns());
    for (const auto& [place, time] : samples) {
      if (place.first == event.thread)
        ended.other.chains[functions().chain_of(place.second)] += time;
    }
    if (!ended.other.chains.empty())
      ended.times.other_function = ended.other.largest().front().subject().name;
    detector_.add(measured, process());
  }

  OpenStep& open(const Event& event) { return open_.of(process(), event.step); }

  FunctionNamer& functions() { return functions_ ? *functions_ : functions_.emplace(process()); }

  [[nodiscard]] StepRule rule_of(const ActivityTimes& step) const {
    if (process().step_source == StepSource::kManual) {
      return process().is_imported ? StepRule::kProfiler : StepRule::kManual;
    }
    return step[Activity::kOptimizer] != 0 ? StepRule::kOptimizer : StepRule::kRootCall;
  }

  KindStats& kind_stats(KindIndex kind) {
    KindStats*& known = grown_to(kinds_, kind);
    if (known == nullptr) known = &result_.kinds[process().kinds[kind]];
    return *known;
  }

  void add_calls(const MeasuredStep& step, KindWork KindStats::*work) {
    for (const KindTime& it : step.root_calls) {
      kind_stats(it.kind).*work += {it.calls, step.times.net_ns(it.ns), it.ns};
    }
  }

  void add_to_kinds(const MeasuredStep& measured) {
    const StepTimes& step = measured.times;
    if (step.warmup) {
      ++result_.warmup_steps;
      if (step.number < kMostWarmupSteps && step.number == result_.first_steady_step) {
        ++result_.first_steady_step;
        result_.start_up_ns += step.measured_ns();
      }
      return add_calls(measured, &KindStats::warmup);
    }
    ++result_.steady_steps;
    result_.preempted_steps += step.only_preempted ? 1 : 0;
    add_calls(measured, &KindStats::steady);
    KindWork between_calls{0, step.wall_ns, step.measured_ns()};
    for (const KindTime& it : measured.root_calls) {
      if (it.thread == measured.thread || it.kind == measured.kind) {
        between_calls += {0, -step.net_ns(it.ns), -it.ns};
      }
    }
    KindStats& own = kind_stats(measured.kind);
    own.steady += between_calls;
    own.walls_ns.push_back(step.wall_ns - measured.unusual_eval_ns);
    const double eval_share = ratio(measured.unusual_eval_ns, step.wall_ns);
    own.measured_walls_ns.push_back(
        std::llround(static_cast<double>(step.measured_ns()) * (1 - eval_share)));
  }

  void add(const MeasuredStep& measured) {
    const StepTimes& step = measured.times;
    (step.warmup ? result_.warmup : result_.steady) += step.activities;
    (step.warmup ? result_.measured_warmup_ns : result_.measured_steady_ns) += step.measured_ns();
    add_to_kinds(measured);
    if (step.cause_context != kOutside) steps_.cause_labels.try_emplace(step.cause_context);
    ++steps_.count;
    if (options_.step_rows == StepRows::kSlow && !step.slow && steps_.short_windows == 0) return;
    latest_.push_back(step);
    if (latest_.size() <= kLastStepsKept) return;
    if (options_.step_rows == StepRows::kAll || steps_.kept.size() < kFirstStepsKept ||
        !latest_.front().cause.empty() || latest_.front().warmup) {
      steps_.kept.push_back(std::move(latest_.front()));
    }
    latest_.pop_front();
  }

  OpenSteps<OpenStep> open_;
  std::vector<KindStats*> kinds_;  // The result's, by index.
  std::optional<FunctionNamer> functions_;
  uint64_t next_step_ = 0;
  uint64_t whole_steps_ = 0;
  bool has_device_memory_ = false;
  SlowStepDetector detector_{[this](const MeasuredStep& step) { add(step); }};
  std::deque<StepTimes> latest_;  // They may turn out to be the last.
  ProcessSteps steps_;
  int64_t first_fetch_ns_ = INT64_MAX;
  int64_t fetch_ns_ = 0;
  uint64_t fetches_ = 0;
  int64_t last_ns_ = 0;
};

/// Their modules and scopes are no longer known, so those cannot be causes.
void compare_across_windows(ProcessSteps& steps) {
  const PackedVector<StepTimes> unjudged = std::exchange(steps.kept, {});
  SlowStepDetector detector([&steps](const MeasuredStep& it) { steps.kept.push_back(it.times); });
  Process process;
  auto step = std::make_unique<MeasuredStep>();
  for (size_t i = 0; i < unjudged.size(); ++i) {
    *step = {unjudged[i]};
    step->kind = kind_named(process, step->times.kind);
    detector.add(step, process);
  }
  detector.flush(process);
}

}  // namespace

StepTimes ProcessSteps::step(size_t index) const {
  StepTimes step = kept[index];
  if (step.cause_context != kOutside) step.cause = cause_labels.at(step.cause_context);
  return step;
}

void StepStats::merge(StepStats&& later) {
  append(processes, later.processes);
  warmup_steps += later.warmup_steps;
  warmup += later.warmup;
  measured_warmup_ns += later.measured_warmup_ns;
  measured_steady_ns += later.measured_steady_ns;
  for (auto& [name, more] : later.kinds) {
    KindStats& kind = kinds[name];
    append(kind.walls_ns, more.walls_ns);
    append(kind.measured_walls_ns, more.measured_walls_ns);
    kind.steady += more.steady;
    kind.warmup += more.warmup;
  }
  add_by_key(rules, later.rules);
  has_collectives |= later.has_collectives;
  has_requests |= later.has_requests;
  first_steady_step = std::max(first_steady_step, later.first_steady_step);
  start_up_ns = std::max(start_up_ns, later.start_up_ns);
  steady_steps += later.steady_steps;
  steady += later.steady;
  preempted_steps += later.preempted_steps;
  workers += later.workers;
  worker_batches += later.worker_batches;
  worker_ns += later.worker_ns;
  worker_busy_ns += later.worker_busy_ns;
}

void StepStats::finalize(const ReportOptions& /*options*/) {
  for (auto& entry : kinds) {
    order_for_usual_quantiles(entry.second.walls_ns);
    order_for_usual_quantiles(entry.second.measured_walls_ns);
  }
  join_windows(processes, &ProcessSteps::window, [](ProcessSteps& steps, ProcessSteps& later) {
    steps.count += later.count;
    steps.short_windows =
        later.short_windows == 0 || steps.short_windows == 0 ? 0 : steps.short_windows + 1;
    for (size_t i = 0; i < later.kept.size(); ++i) {
      StepTimes step = later.step(i);
      step.cause_context = kOutside;  // It is the other window's.
      steps.kept.push_back(std::move(step));
    }
  });
  for (ProcessSteps& steps : processes) {
    if (steps.short_windows > 1) compare_across_windows(steps);
  }
}

std::unique_ptr<Analysis> make_analysis(StepStats& result, const ReportOptions& options) {
  return std::make_unique<StepAnalysis>(result, options);
}

}  // namespace opscope::analysis
