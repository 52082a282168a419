#include "analysis/functions.h"

#include "analysis/extrapolation.h"
#include "model/open_steps.h"
#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

/// Samples that are alike in these count in the same way.
struct SampleClass {
  StackIndex stack;
  Activity activity;
  bool is_in_module;
  bool is_in_operator;
  bool has_operators;  // Without them nobody can tell whether a function runs one, or waits for a
                       // GPU.
  bool waits_for_gil;
  StackIndex holder_stack;
  uint32_t holder_thread;

  auto operator<=>(const SampleClass&) const = default;
};

using SampleSums = std::map<SampleClass, SampledTime>;

class FunctionAnalysis : public AnalysisOf<FunctionAnalysis, FunctionStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_sample(const Event& event) {
    const Event::Sample& sample = event.sample;
    if (sample.is_main_thread) main_thread_ = event.thread;
    const bool is_worker = process().role == kDataWorkerRole;
    if (is_worker && event.activity != Activity::kData) return;
    SampleSums& sums = is_worker ? parts_.at(std::min(event.step, kMostWarmupSteps))
                                 : open_.of(process(), event.step)[event.thread];
    const bool is_in_module = event.coverage == Coverage::kPhasesOnly
                                  ? event.activity == Activity::kForward
                                  : event.context != kOutside;
    sums[{event.id, event.activity, is_in_module, event.outermost != 0, false,
          sample.status == ThreadStatus::kWaitingForGil, sample.holder_stack,
          sample.holder_thread}] += SampledTime::of(event);
  }

  void on_step(const Event& step) {
    open_.finish(process(), step, [&](ThreadSums& threads) { end_step(step, threads); });
  }

  void finish(const ModuleTree& /*tree*/) override {
    FunctionNamer names(process());
    for (size_t i = 0; i < parts_.size(); ++i) add(parts_.at(i), names, result_.parts.at(i));
    add(partial_steps_, names, result_.has_steps ? result_.partial_steps : result_.without_steps);
  }

 private:
  using ThreadSums = std::map<uint32_t, SampleSums>;

  void end_step(const Event& step, ThreadSums& threads) {
    const bool is_whole = step.step_info.complete && process().takes_steps();
    result_.has_steps |= is_whole;
    if (threads.empty()) return;
    if (is_whole) loop_thread_ = step.thread;
    const uint32_t thread = process().has_concurrent_steps && !is_whole ? 0 : loop_thread_;
    SampleSums& sums = is_whole ? parts_.at(std::min(step.step, kMostWarmupSteps)) : partial_steps_;
    for (const auto& [it, time] : threads[thread != 0 ? thread : main_thread_]) {
      SampleClass in_step = it;
      in_step.has_operators = step.step_info.level > Level::kModules && process().has_engine;
      sums[in_step] += time;
    }
  }

  void add(const SampleSums& sums, FunctionNamer& names, FunctionCauses& causes) const {
    // The samples of the steps that have operators stand for those of all.
    std::array<int64_t, 2> forward_ns = {};
    for (const auto& [it, time] : sums) {
      if (it.activity == Activity::kForward) forward_ns.at(it.has_operators ? 1 : 0) += time.ns;
    }
    const Extrapolation to_all{1, 1 + ratio(forward_ns[0], forward_ns[1])};
    for (const auto& [it, time] : sums) {
      const CallChain& chain = names.chain_of(it.stack);
      if (process().role == kDataWorkerRole) {
        causes.workers.chains[chain] += time;
        continue;
      }
      causes.all.chains[chain] += time;
      if (it.activity == Activity::kGc) {  // The stack is only that of the code it interrupts.
        causes.outside.chains[{{"garbage collection", "", FunctionType::kUnknown}}] += time;
      } else if (!it.is_in_module && it.activity != Activity::kBackward) {
        causes.outside.chains[chain] += time;
      }
      if (it.activity == Activity::kOther) causes.other.chains[chain] += time;
      if (it.activity == Activity::kData) causes.data.chains[chain] += time;
      if (it.waits_for_gil) causes.gil_wait += time;
      if (it.holder_stack != 0) {
        causes.gil_holders[python_thread_name(process(), it.holder_thread)]
            .chains[names.chain_of(it.holder_stack)] += time;
      }
      if (it.waits_for_gil || it.is_in_operator) continue;
      if (it.activity == Activity::kOther && (it.has_operators || !process().has_devices)) {
        causes.plain_other.chains[chain] += time;
      } else if (it.activity == Activity::kForward && it.has_operators) {
        const CallChain inner = names.chain_in_module(it.stack);
        if (!inner.empty())
          causes.plain_in_modules.chains[inner] += {to_all.ns(time.ns), time.samples};
      }
    }
  }

  OpenSteps<ThreadSums> open_;
  std::array<SampleSums, kMostWarmupSteps + 1> parts_;
  SampleSums partial_steps_;
  uint32_t main_thread_ = 0;
  uint32_t loop_thread_ = 0;
};

}  // namespace

FunctionCauses& FunctionCauses::operator+=(const FunctionCauses& more) {
  all += more.all;
  outside += more.outside;
  other += more.other;
  data += more.data;
  workers += more.workers;
  plain_other += more.plain_other;
  plain_in_modules += more.plain_in_modules;
  gil_wait += more.gil_wait;
  add_by_key(gil_holders, more.gil_holders);
  return *this;
}

FunctionCauses FunctionStats::of_steps(uint64_t first, uint64_t end) const {
  FunctionCauses sum;
  for (uint64_t i = first; i < std::min<uint64_t>(end, parts.size()); ++i) sum += parts.at(i);
  return sum;
}

FunctionCauses FunctionStats::steady(uint64_t first_steady_step) const {
  return has_steps ? of_steps(first_steady_step) : whole();
}

FunctionCauses FunctionStats::whole() const {
  return of_steps(0) += has_steps ? partial_steps : without_steps;
}

void FunctionStats::merge(FunctionStats&& later) {
  for (size_t i = 0; i < parts.size(); ++i) parts.at(i) += later.parts.at(i);
  partial_steps += later.partial_steps;
  without_steps += later.without_steps;
  has_steps |= later.has_steps;
}

std::unique_ptr<Analysis> make_analysis(FunctionStats& result, const ReportOptions& options) {
  return std::make_unique<FunctionAnalysis>(result, options);
}

}  // namespace opscope::analysis
