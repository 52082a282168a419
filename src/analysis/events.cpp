#include "analysis/events.h"

namespace opscope::analysis {
namespace {

class EventAnalysis : public AnalysisOf<EventAnalysis, EventStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.is_call()) times_of(span, span.outermost, span.id).add(span);
  }

  void on_work(const Event& work) {
    if (work.work.innermost == 0) return;
    // Like its total, an outermost operator's device time includes that of those inside it.
    times_of(work, 0, work.outermost).device_ns += work.duration_ns();
    if (work.work.innermost == work.outermost) return;
    times_of(work, work.outermost, work.work.innermost).device_ns += work.duration_ns();
  }

  void finish(const ModuleTree& tree) override {
    for (const auto& [key, times] : calls_) {
      const auto [thread, context, outermost, id] = key;
      std::vector<CallsByName*> groups = {&result_.all};
      if (options_.by_thread) groups.push_back(&result_.by_thread[{thread, process().title()}]);
      if (context != kOutside) {
        groups.push_back(&result_.by_module[tree.label(tree.node_of(context))]);
      }
      for (CallsByName* group : groups) {
        OutermostCalls& calls = (*group)[name(outermost != 0 ? outermost : id)];
        (outermost != 0 ? calls.nested[name(id)] : calls.times) += times;
      }
    }
  }

 private:
  CallTimes& times_of(const Event& event, NameIndex outermost, NameIndex id) {
    const bool by_module = options_.detail == EventDetail::kNestedByModule;
    return calls_[{options_.by_thread ? event.thread : 0, by_module ? event.context : kOutside,
                   outermost, id}];
  }

  std::map<std::array<uint32_t, 4>, CallTimes> calls_;
};

}  // namespace

void EventStats::merge(EventStats&& later) {
  add_by_key(all, later.all);
  for (const auto& [module, calls] : later.by_module) add_by_key(by_module[module], calls);
  for (const auto& [thread, calls] : later.by_thread) add_by_key(by_thread[thread], calls);
}

std::unique_ptr<Analysis> make_analysis(EventStats& result, const ReportOptions& options) {
  return std::make_unique<EventAnalysis>(result, options);
}

}  // namespace opscope::analysis
