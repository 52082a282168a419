#include "analysis/module_operators.h"

#include <unordered_map>

namespace opscope::analysis {
namespace {

class ModuleOperatorAnalysis : public AnalysisOf<ModuleOperatorAnalysis, ModuleOperatorStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (!span.is_call()) return;
    span.split(span.duration_ns(), [&](ContextIndex context, int64_t ns) {
      if (context == kOutside) return;
      Event part = span;
      part.end_ns = span.start_ns + ns;
      part.self_ns = std::min(span.self_ns, ns);
      times_of(context, span.id).add(part);
    });
  }

  void on_work(const Event& work) {
    // Triton's kernels, for one, are launched by no operator.
    const NameIndex id = work.work.innermost != 0 ? work.work.innermost : work.work.launch_name;
    work.split(work.duration_ns(), [&](ContextIndex context, int64_t ns) {
      if (context != kOutside) times_of(context, id).device_ns += ns;
    });
  }

  void finish(const ModuleTree& tree) override {
    for (const auto& [key, times] : by_context_and_name_) {
      const size_t node = tree.node_of(static_cast<ContextIndex>(key >> 32U));
      const std::string& root = tree.nodes()[node].root;
      result_.times[{root, tree.path(node), name(static_cast<NameIndex>(key))}] += times;
    }
  }

 private:
  CallTimes& times_of(uint64_t context, NameIndex id) {
    return by_context_and_name_[context << 32U | id];
  }

  std::unordered_map<uint64_t, CallTimes> by_context_and_name_;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(ModuleOperatorStats& result, const ReportOptions& options) {
  return std::make_unique<ExtrapolatingAnalysis<ModuleOperatorAnalysis, ModuleOperatorStats>>(
      result, options);
}

}  // namespace opscope::analysis
