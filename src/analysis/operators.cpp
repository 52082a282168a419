#include "analysis/operators.h"

#include <unordered_map>

namespace opscope::analysis {
namespace {

class OperatorAnalysis : public AnalysisOf<OperatorAnalysis, OperatorStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.is_call()) times_of(span, span.id).add(span);
  }

  void on_work(const Event& work) {
    add_to_operators(work, [&](NameIndex id) -> CallTimes& { return times_of(work, id); });
  }

  void finish(const ModuleTree& tree) override {
    for (NameIndex id = 0; id < by_name_.size(); ++id) add_to_result(id, by_name_[id]);
    const std::vector<bool> is_wanted = tree.contexts_in(options_.module);
    for (const auto& [key, times] : by_context_and_name_) {
      if (is_wanted[key >> 32U]) add_to_result(static_cast<NameIndex>(key), times);
    }
    for (auto& [key, kernel] : generated_) {
      auto& [origin, times] = kernel;
      if (!has_wanted_share(origin, is_wanted)) continue;
      for (int64_t* ns : {&times.total_ns, &times.self_ns, &times.min_ns, &times.max_ns,
                          &times.device_ns, &times.total_recorder_ns, &times.self_recorder_ns,
                          &times.net_min_ns, &times.net_max_ns}) {
        if (*ns != INT64_MAX) *ns = wanted_part(origin, *ns, is_wanted);
      }
      add_to_result(key.second, times);
      result_.origins[name(key.second)].add(origin, tree);
    }
  }

 private:
  [[gnu::always_inline]] CallTimes& times_of(const Event& event, NameIndex id) {
    if (options_.module || event.origin() != nullptr) return times_by_place(event, id);
    return grown_to(by_name_, id);
  }

  [[gnu::noinline]] CallTimes& times_by_place(const Event& event, NameIndex id) {
    if (event.origin() != nullptr) return generated_[{event.signature->serial, id}].of(event);
    return by_context_and_name_[uint64_t{event.context} << 32U | id];
  }

  void add_to_result(NameIndex id, const CallTimes& times) {
    if (times.calls != 0 || times.device_ns != 0 || times.flops_device_ns != 0) {
      result_.by_name[name(id)] += times;
    }
  }

  std::vector<CallTimes> by_name_;
  // Which contexts are in a module is known only at the end, so this takes over to filter by one.
  std::unordered_map<uint64_t, CallTimes> by_context_and_name_;
  std::map<std::pair<uint64_t, NameIndex>, SumWithOrigin<CallTimes>> generated_;  // By signature.
};

}  // namespace

void OperatorStats::finalize(const ReportOptions& options) {
  for (const auto& [name, times] : by_name) {
    all += times;
    if (times.calls != 0) ranked.emplace_back(name, times);
  }
  std::ranges::stable_sort(ranked, std::greater(),
                           [&](auto& it) { return it.second.net_self_ns(options); });
}

std::unique_ptr<Analysis> make_analysis(OperatorStats& result, const ReportOptions& options) {
  return std::make_unique<ExtrapolatingAnalysis<OperatorAnalysis, OperatorStats>>(result, options);
}

}  // namespace opscope::analysis
