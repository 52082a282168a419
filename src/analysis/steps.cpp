#include "analysis/steps.h"

#include <deque>
#include <utility>

namespace opscope::analysis {
namespace {

constexpr size_t kLongestInputs = 200;

class StepAnalysis : public AnalysisOf<StepAnalysis, StepStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.kind != EventKind::kPhase || span.id != static_cast<uint32_t>(Phase::kDataFetch))
      return;
    first_fetch_ns_ = std::min(first_fetch_ns_, span.start_ns);
    fetch_ns_ += span.duration_ns();
    last_ns_ = span.end_ns;
  }

  void on_slice(const Event& slice) {
    threads_.add(slice);
    if (slice.activity == Activity::kGc) open_.any_gc_ns += slice.duration_ns();
    grown_to(open_.own_ns, slice.context) += static_cast<float>(slice.duration_ns());
  }

  void on_inputs(const Event& call) {
    std::string& inputs = open_.times.inputs;
    if (inputs.size() >= kLongestInputs || call.inputs().empty()) return;
    inputs.append(inputs.empty() ? "" : "; ").append(call.inputs());
  }

  void on_work(const Event& work) {
    // A device may run a step's work while the CPU is in a later one.
    StepTimes* step = work.has_launch ? detector_.find(work.step) : nullptr;
    (step != nullptr ? *step : open_.times).device_ns += work.duration_ns();
  }

  void on_memory(const Event& event) {
    const Event::Memory& change = event.memory;
    // Where there is an accelerator, its memory is the one that runs out.
    has_device_memory_ |= change.device != kCpu;
    if (!change.reported || (change.device == kCpu && has_device_memory_)) return;
    open_.times.peak_bytes =
        std::max({open_.times.peak_bytes, change.live_bytes, change.live_bytes - change.bytes});
  }

  void on_step(const Event& event) {
    last_ns_ = event.end_ns;
    MeasuredStep ended = std::exchange(open_, {});
    auto [own, elsewhere] = threads_.end_step(event);
    if (!event.step_info.complete) return;
    // The loop's thread may wait, unseen, for a pass that runs on another.
    for (const Activity pass : {Activity::kBackward, Activity::kForward}) {
      const int64_t unseen_ns =
          std::max<int64_t>(0, std::min(elsewhere[pass] - own[pass], own[Activity::kOther]));
      own[pass] += unseen_ns;
      own[Activity::kOther] -= unseen_ns;
    }
    ended.times.number = event.step;
    ended.times.wall_ns = event.duration_ns();
    ended.times.activities = own;
    ended.times.preempted_ns = std::min(event.step_info.preempted_ns, event.duration_ns());
    detector_.add(std::move(ended), process());
  }

  void finish(const ModuleTree& tree) override {
    detector_.flush(process());
    for (StepTimes& step : latest_) steps_.kept.push_back(std::move(step));
    for (auto& [context, label] : steps_.cause_labels) label = tree.label(tree.node_of(context));
    if (!process().takes_steps()) {
      result_ = {};
      steps_ = {};
    }
    steps_.pid = process().pid;
    steps_.rank = process().rank;
    result_.processes.push_back(std::move(steps_));
    if (process().role == kDataWorkerRole && fetch_ns_ > 0) {
      result_.workers = 1;
      result_.worker_ns = last_ns_ - first_fetch_ns_;
      result_.worker_busy_ns = std::min(fetch_ns_, result_.worker_ns);
    }
  }

 private:
  void add(StepTimes step) {
    (step.warmup ? result_.warmup : result_.steady) += step.activities;
    if (step.warmup) {
      ++result_.warmup_steps;
    } else {
      result_.walls_ns.push_back(step.wall_ns);
      result_.preempted_steps += step.only_preempted ? 1 : 0;
    }
    if (step.cause_context != kOutside) steps_.cause_labels.try_emplace(step.cause_context);
    ++steps_.count;
    if (options_.step_rows == StepRows::kSlow && !step.slow) return;
    latest_.push_back(std::move(step));
    if (latest_.size() <= kLastStepsKept) return;
    if (options_.step_rows == StepRows::kAll || steps_.kept.size() < kFirstStepsKept ||
        latest_.front().slow || latest_.front().warmup) {
      steps_.kept.push_back(std::move(latest_.front()));
    }
    latest_.pop_front();
  }

  MeasuredStep open_;
  ThreadActivities threads_;
  bool has_device_memory_ = false;
  SlowStepDetector detector_{[this](StepTimes step) { add(std::move(step)); }};
  std::deque<StepTimes> latest_;  // They may turn out to be the last.
  ProcessSteps steps_;
  int64_t first_fetch_ns_ = INT64_MAX;
  int64_t fetch_ns_ = 0;
  int64_t last_ns_ = 0;
};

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
  append(walls_ns, later.walls_ns);
  steady += later.steady;
  preempted_steps += later.preempted_steps;
  workers += later.workers;
  worker_ns += later.worker_ns;
  worker_busy_ns += later.worker_busy_ns;
}

void StepStats::finalize(const ReportOptions& /*options*/) { std::ranges::sort(walls_ns); }

std::unique_ptr<Analysis> make_analysis(StepStats& result, const ReportOptions& options) {
  return std::make_unique<StepAnalysis>(result, options);
}

}  // namespace opscope::analysis
