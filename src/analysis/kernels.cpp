#include "analysis/kernels.h"

#include <tuple>

#include "analysis/times.h"

namespace opscope::analysis {
namespace {

class KernelAnalysis : public AnalysisOf<KernelAnalysis, KernelStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_work(const Event& work) {
    const int64_t ns = work.duration_ns();
    KernelTimes times{1, ns, devices_[work.work.device].add(work), ns};
    if (work.has_launch) {
      times.launched = 1;
      times.delay_ns = times.max_delay_ns =
          std::max<int64_t>(0, work.start_ns - work.work.launch_end_ns);
      if (graph_launches_.of(process(), work.work.launch_name)) times.replayed_ns = ns;
    }
    const uint64_t serial = work.origin() != nullptr ? work.signature->serial : 0;
    auto& kernel = by_launch_[{work.id, work.work.innermost, work.context, work.kind, serial}];
    (serial != 0 ? kernel.of(work) : kernel.sum) += times;
  }

  void finish(const ModuleTree& tree) override {
    const std::vector<bool> is_wanted = tree.contexts_in(options_.module);
    std::map<NameIndex, std::string> short_names;
    for (auto& [launch, kernel] : by_launch_) {
      const auto [id, call, context, kind, serial] = launch;
      auto& [origin, times] = kernel;
      if (!is_wanted[context] && !has_wanted_share(origin, is_wanted)) continue;
      times.origin.add(origin, tree);
      if (const std::string_view operators = fused_operators(name(id));
          serial == 0 && !operators.empty()) {
        times.origin.operators.emplace(operators);
      }
      const auto [found, is_new] = short_names.try_emplace(id);
      std::string& short_name = found->second;
      if (is_new) {
        short_name = short_kernel_name(name(id));
        const bool communicates = kind == EventKind::kKernel && is_communication_kernel(name(id));
        result_.families[short_name] +=
            {kind, communicates, std::string(kernel_category(kind, name(id))), {name(id)}};
      }
      result_.times[{short_name, name_or_empty(call), tree.label(tree.node_of(context))}] += times;
    }
  }

 private:
  // By name, operator, context, kind and signature.
  std::map<std::tuple<NameIndex, NameIndex, ContextIndex, EventKind, uint64_t>,
           SumWithOrigin<KernelTimes>>
      by_launch_;
  NameClassifier<bool> graph_launches_{is_graph_launch};
  std::map<uint32_t, BusyTime> devices_;
};

}  // namespace

KernelTimes& KernelTimes::operator+=(const KernelTimes& other) {
  calls += other.calls;
  total_ns += other.total_ns;
  busy_ns += other.busy_ns;
  max_ns = std::max(max_ns, other.max_ns);
  launched += other.launched;
  delay_ns = add_saturating(delay_ns, other.delay_ns);
  max_delay_ns = std::max(max_delay_ns, other.max_delay_ns);
  replayed_ns += other.replayed_ns;
  origin += other.origin;
  return *this;
}

KernelFamily& KernelFamily::operator+=(const KernelFamily& later) {
  kind = later.kind;
  communicates = later.communicates;
  category = later.category;
  full_names.insert(later.full_names.begin(), later.full_names.end());
  return *this;
}

std::unique_ptr<Analysis> make_analysis(KernelStats& result, const ReportOptions& options) {
  return std::make_unique<KernelAnalysis>(result, options);
}

}  // namespace opscope::analysis
