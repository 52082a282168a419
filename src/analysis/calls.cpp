#include "analysis/calls.h"

#include "analysis/region.h"

namespace opscope::analysis {
namespace {

/// The overload whose arguments have these names. It is added if there is none.
OverloadCalls& overload_for(std::vector<OverloadCalls>& overloads, const auto& arguments) {
  const auto same_name = [](const auto& a, const auto& b) { return a.name == b.name; };
  for (OverloadCalls& overload : overloads) {
    if (overload.times.calls == 0 || std::ranges::equal(overload.arguments, arguments, same_name)) {
      return overload;
    }
  }
  return overloads.emplace_back();
}

class CallAnalysis : public AnalysisOf<CallAnalysis, CallStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (!span.is_call() || span.kind == EventKind::kScope) return;
    if (span.signature == nullptr && span.source == 0) return;
    if (span.origin() != nullptr && process().level < Level::kShapes) return;
    std::span<const Argument> arguments;
    if (span.signature != nullptr) arguments = span.signature->arguments;
    OverloadCalls& overload =
        overload_for(sites_[{span.id, span.context, span.source, product_of(span)}], arguments);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (i == overload.arguments.size()) {
        overload.arguments.emplace_back(arguments[i]);
      } else if (!overload.arguments[i].covers(arguments[i])) {
        overload.arguments[i].merge(MergedArgument(arguments[i]));
      }
    }
    overload.times.add(span);
  }

  void on_work(const Event& work) {
    add_to_operators(work, [&](NameIndex id) -> CallTimes& {
      return grown_to(sites_[{id, work.context, work.source, 0}], 0).times;
    });
  }

  void finish(const ModuleTree& tree) override {
    const std::vector<bool> is_wanted = tree.contexts_in(options_.module);
    for (const auto& [key, overloads] : sites_) {
      const auto [id, context, source, product] = key;
      if (!is_wanted[context]) continue;
      const CodeRegion module = CodeRegion::of(tree, tree.node_of(context));
      result_.add({name(id), module.root, module.path, name_or_empty(source), product}, overloads);
    }
  }

 private:
  /// A node's products, for the input's gradient and for the weight's, share a line and have
  /// different shapes. Device work does not say which it is for, so there they stay together.
  uint32_t product_of(const Event& span) {
    if (span.kind == EventKind::kNode) products_.erase(span.thread);
    if (span.flops == 0 || span.direction != Direction::kBackward || process().has_devices)
      return 0;
    return std::min(products_[span.thread]++, 3U);
  }

  std::map<uint32_t, uint32_t> products_;  // In each thread's open node.
  // By name, context, source and product.
  std::map<std::array<uint32_t, 4>, std::vector<OverloadCalls>> sites_;
};

}  // namespace

void CallStats::add(const OperatorSite& site, const std::vector<OverloadCalls>& overloads) {
  for (const OverloadCalls& more : overloads) {
    if (more.times.calls == 0) continue;
    OverloadCalls& sum = overload_for(sites[site], more.arguments);
    if (sum.times.calls == 0) sum.arguments = more.arguments;
    for (size_t i = 0; i < more.arguments.size(); ++i) sum.arguments[i].merge(more.arguments[i]);
    sum.times += more.times;
  }
}

std::unique_ptr<Analysis> make_analysis(CallStats& result, const ReportOptions& options) {
  return std::make_unique<ExtrapolatingAnalysis<CallAnalysis, CallStats>>(result, options);
}

}  // namespace opscope::analysis
