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
  }

  void on_out_of_memory(const Event& event) {
    // An exception is recorded first in the innermost module that it leaves.
    if (failure_ && failure_->id == event.id && failure_->step == event.step) return;
    failure_ = event;
    went_on_ = false;
    at_failure_ = live_.at(name(event.id).find(" out of memory") == std::string::npos ? 0 : 1);
  }

  void on_step(const Event& step) { went_on_ |= step.step_info.complete; }

  void finish(const ModuleTree& tree) override {
    if (!failure_) return;
    AllocationFailure& it = result_.failures.emplace_back(AllocationFailure{
        process().title(), name(failure_->id), failure_->step, went_on_, failure_->activity,
        tree.label(tree.node_of(failure_->context)), at_failure_.by_activity});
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

  std::array<Holders, 2> live_;  // On the CPU, and on devices.
  Holders at_failure_;
  std::optional<Event> failure_;
  bool went_on_ = false;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(OutOfMemoryStats& result, const ReportOptions& options) {
  return std::make_unique<OutOfMemoryAnalysis>(result, options);
}

}  // namespace opscope::analysis
