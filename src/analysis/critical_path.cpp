#include "analysis/critical_path.h"

#include <deque>

#include "analysis/device_waits.h"
#include "model/collectives.h"

namespace opscope::analysis {
namespace {

class CriticalPathAnalysis : public AnalysisOf<CriticalPathAnalysis, CriticalPath> {
  using Type = PathInterval::Type;

 public:
  using AnalysisOf::AnalysisOf;

  void on_slice(const Event& slice) { slices_.push_back(interval_of(slice, Type::kSlice)); }

  void on_span(const Event& span) { add_wait(finder_.add_span(process(), span), span); }

  void on_work(const Event& work) {
    PathInterval& it = work_.emplace_back(
        interval_of(work, work.kind == EventKind::kKernel ? Type::kKernel : Type::kCopy));
    it.stream = uint64_t{work.work.device} << 48U ^ work.work.stream;
    if (work.has_launch) it.launched_ns = std::min(work.work.launch_end_ns, work.start_ns);
    // A copy to or from pageable memory holds up the call that asks for it.
    if (work.has_launch && work.kind == EventKind::kCopy &&
        work.work.launch_end_ns > work.start_ns) {
      it.launched_ns = work.work.launch_start_ns;
    }
    add_wait(finder_.add_work(process(), work), work);
  }

  void on_collective(const Event& event) {
    if (event.collective.state != CollectiveState::kFinished) return;
    // On a device it comes right behind its kernel.
    if (event.collective.is_on_device && work_.empty()) return;
    PathInterval& it = event.collective.is_on_device
                           ? work_.back()
                           : waits_.emplace_back(interval_of(event, Type::kCollective));
    it.type = Type::kCollective;
    it.key = key_of(event);
    it.awaited_ns = event.end_ns - event.collective.exposed_ns;
  }

  void on_step(const Event& step) {
    if (!step.step_info.complete || !process().takes_steps()) return;
    // A recording's step 0 holds the start-up.
    if (steps_.size() == kCriticalPathSteps ||
        (steps_.size() == 1 && steps_.front().number == 0 && !process().is_imported)) {
      for (std::deque<PathInterval>* all : {&slices_, &waits_, &work_}) {
        while (!all->empty() && all->front().end_ns < steps_.front().start_ns) all->pop_front();
      }
      steps_.pop_front();
    }
    steps_.push_back({step.step, step.start_ns, step.end_ns, step.thread});
  }

  void finish(const ModuleTree& tree) override {
    if (steps_.empty()) return;
    RankTimeline& timeline =
        result_.processes.emplace_back(RankTimeline{process().rank,
                                                    {steps_.begin(), steps_.end()},
                                                    by_end(slices_),
                                                    by_end(waits_),
                                                    by_end(work_),
                                                    {}});
    timeline.labels.resize(process().contexts.size());
    for (const auto* all : {&slices_, &waits_, &work_}) {
      for (const PathInterval& it : *all) {
        if (timeline.labels[it.context].empty())
          timeline.labels[it.context] = tree.label(tree.node_of(it.context));
      }
    }
  }

 private:
  void add_wait(const std::optional<DeviceWait>& wait, const Event& at) {
    if (!wait) return;
    waits_.push_back(
        {wait->start_ns, wait->end_ns, Type::kDeviceWait, at.activity, at.context, at.thread});
  }

  static PathInterval interval_of(const Event& event, Type type) {
    return {event.start_ns, event.end_ns, type, event.activity, event.context, event.thread};
  }

  static std::vector<PathInterval> by_end(const std::deque<PathInterval>& intervals) {
    std::vector<PathInterval> sorted(intervals.begin(), intervals.end());
    std::ranges::stable_sort(sorted, {}, &PathInterval::end_ns);
    return sorted;
  }

  std::string key_of(const Event& event) {
    const CollectiveType& type = *event.signature->collective;
    std::string series = type.kind;
    if (is_point_to_point(type.kind) && type.peer) {
      const std::string own = std::to_string(process().rank.value_or(0));
      const std::string peer = std::to_string(*type.peer);
      series = type.kind == "send" ? own + ">" + peer : peer + ">" + own;
    }
    series += " " + type.group + " " + std::to_string(std::hash<std::string>()(type.ranks)) + " ";
    if (event.collective.sequence != 0) return series + std::to_string(event.collective.sequence);
    auto& [step, count] = ordinals_[series];
    count = std::exchange(step, event.step) == event.step ? count + 1 : 1;
    return series + std::to_string(step) + "." + std::to_string(count);
  }

  std::deque<PathStep> steps_;
  std::deque<PathInterval> slices_;
  std::deque<PathInterval> waits_;
  std::deque<PathInterval> work_;
  std::map<std::string, std::pair<uint64_t, uint64_t>> ordinals_;  // A step, and the count in it.
  DeviceWaitFinder finder_;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(CriticalPath& result, const ReportOptions& options) {
  return std::make_unique<CriticalPathAnalysis>(result, options);
}

}  // namespace opscope::analysis
