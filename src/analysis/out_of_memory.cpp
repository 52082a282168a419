#include "analysis/out_of_memory.h"

namespace opscope::analysis {
namespace {

class OutOfMemoryAnalysis : public AnalysisOf<OutOfMemoryAnalysis, OutOfMemoryStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_memory(const Event& change) {
    Holders& holders = live_.at(change.memory.device == kCpu ? 0 : 1);
    holders.by_activity[change.activity] += change.memory.bytes;
    grown_to(holders.by_context, change.context) += change.memory.bytes;
    if (change.memory.device == kCpu && change.memory.bytes > 0) last_allocation_ = change;
  }

  void on_out_of_memory(const Event& event) {
    // An exception is recorded first in the innermost module that it leaves.
    if (failure_ && failure_->id == event.id && failure_->step == event.step) return;
    failure_ = event;
    went_on_ = false;
    at_failure_ = live_.at(name(event.id).find(" out of memory") == std::string::npos ? 0 : 1);
  }

  void on_step(const Event& step) {
    went_on_ |= step.step_info.complete;
    end_ns_ = std::max(end_ns_, step.end_ns);
    last_step_ = step.step;
  }

  void finish(const ModuleTree& tree) override {
    const bool is_killed = process().has_oom_kills && last_step_ == process().last_step;
    if (!is_killed && !failure_) return;
    if (is_killed) at_failure_ = live_[0];
    AllocationFailure& it = result_.failures.emplace_back(
        is_killed
            ? describe_kill(tree)
            : AllocationFailure{process().title(), name(failure_->id), failure_->step, went_on_,
                                failure_->activity, tree.label(tree.node_of(failure_->context))});
    it.live_bytes = at_failure_.by_activity;
    for (const Settings& model : process().settings) {
      it.parameter_bytes =
          std::max(it.parameter_bytes, static_cast<int64_t>(model.number("parameter_bytes")));
    }
    for (ContextIndex context = 1; context < at_failure_.by_context.size(); ++context) {
      if (at_failure_.by_context[context] <= it.holder_bytes) continue;
      it.holder_bytes = at_failure_.by_context[context];
      it.holder = tree.label(tree.node_of(context));
    }
  }

 private:
  struct Holders {
    ActivityTimes by_activity = {};
    std::vector<int64_t> by_context;
  };

  AllocationFailure describe_kill(const ModuleTree& tree) {
    AllocationFailure it{process().title(), "", process().last_step};
    it.killed_unix_ns = end_ns_ + process().unix_offset_ns;
    const std::vector<OpenThread>& threads = process().open_threads;
    it.was_idle_worker = !process().takes_steps() && threads.empty();
    if (last_allocation_ && last_allocation_->step == it.step) {
      it.last_allocation_bytes = last_allocation_->memory.bytes;
    }
    if (threads.empty()) return it;
    // While a device's thread runs backward, the thread that called it is in no module.
    const OpenThread& thread = *std::ranges::max_element(threads, {}, [](const OpenThread& one) {
      return std::pair(one.context != kOutside, one.calls.size());
    });
    it.activity = thread.activity;
    it.module = tree.label(tree.node_of(thread.context));
    if (!thread.calls.empty()) it.call = name(thread.calls.front());
    return it;
  }

  std::array<Holders, 2> live_;  // On the CPU, and on devices.
  Holders at_failure_;
  std::optional<Event> failure_;
  std::optional<Event> last_allocation_;
  bool went_on_ = false;
  int64_t end_ns_ = 0;
  uint64_t last_step_ = UINT64_MAX;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(OutOfMemoryStats& result, const ReportOptions& options) {
  return std::make_unique<OutOfMemoryAnalysis>(result, options);
}

}  // namespace opscope::analysis
