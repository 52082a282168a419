#include "analysis/methods.h"

namespace opscope::analysis {
namespace {

class MethodAnalysis : public AnalysisOf<MethodAnalysis, MethodStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.is_module_call()) {
      ++grown_to(calls_, span.context);
    }
  }

  void on_slice(const Event& slice) {
    grown_to(slice.direction == Direction::kForward ? forward_ns_ : backward_ns_, slice.context) +=
        slice.duration_ns();
  }

  void finish(const ModuleTree& /*whole_tree*/) override {
    const std::vector<Module>& all = process().modules;
    const auto model = std::ranges::find(all, options_.model, &Module::recorded_id);
    const ModuleTree tree(process(), static_cast<ModuleIndex>(model - all.begin()));
    const std::vector<int64_t> forward_ns = tree.inclusive(forward_ns_);
    const std::vector<int64_t> backward_ns = tree.inclusive(backward_ns_);
    std::vector<ModuleMethods> modules;
    std::vector<size_t> parents;
    for (size_t i = 0; const ModuleNode& node : tree.nodes()) {
      const size_t depth = node.parent == kNoNode ? 0 : modules[node.parent].depth + 1;
      if (depth != 0) modules[node.parent].is_leaf = false;
      modules.push_back({CodeRegion::of(tree, i), depth, true, node.compiled});
      modules.back().methods = {{"forward", {0, forward_ns[i]}}, {"backward", {0, backward_ns[i]}}};
      parents.push_back(node.parent);
      ++i;
    }
    divide_forward(tree, modules);
    // The model is the first root.
    for (const size_t node : preorder(parents)) {
      if (node != 0 && parents[node] == kNoNode) break;
      result_.modules.push_back(std::move(modules[node]));
    }
    if (!modules.empty()) result_.total_ns = forward_ns[0] + backward_ns[0];
  }

 private:
  [[nodiscard]] std::string method_of(ContextIndex context) const {
    const NameIndex method = process().contexts[context].method;
    return method == 0 ? "forward" : name(method);
  }

  /// Moves the time of each call to its method. What is left to "forward" is a container's.
  void divide_forward(const ModuleTree& tree, std::vector<ModuleMethods>& modules) {
    const std::vector<Context>& contexts = process().contexts;
    const size_t seen = std::max({calls_.size(), forward_ns_.size(), backward_ns_.size()});
    std::vector<int64_t> inclusive_ns = forward_ns_;
    inclusive_ns.resize(contexts.size());
    for (auto context = static_cast<ContextIndex>(seen); context-- > 1;) {
      inclusive_ns[contexts[context].caller] += inclusive_ns[context];
      const size_t node = tree.node_of(context);
      // Time inside another call of the same module, or of the same method, is counted there.
      bool is_in_module = false;
      bool is_in_method = false;
      ContextIndex above = std::ranges::count(tree.entered_by(context), node) != 0
                               ? kOutside
                               : contexts[context].caller;
      for (; above != kOutside && !is_in_method; above = contexts[above].caller) {
        is_in_module |= tree.node_of(above) == node;
        is_in_method = tree.node_of(above) == node && method_of(above) == method_of(context);
      }
      MethodTimes& method = modules[node].methods[method_of(context)];
      if (tree.is_own_call(context) || contexts[context].method != 0) {
        method.calls += grown_to(calls_, context);
      }
      if (!is_in_method) method.total_ns += inclusive_ns[context];
      if (!is_in_module) modules[node].methods["forward"].total_ns -= inclusive_ns[context];
    }
  }

  // By context.
  std::vector<uint64_t> calls_;
  std::vector<int64_t> forward_ns_;
  std::vector<int64_t> backward_ns_;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(MethodStats& result, const ReportOptions& options) {
  return std::make_unique<MethodAnalysis>(result, options);
}

}  // namespace opscope::analysis
