#include "analysis/graph_breaks.h"

namespace opscope::analysis {
namespace {

class GraphBreakAnalysis : public AnalysisOf<GraphBreakAnalysis, GraphBreakStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_slice(const Event& slice) {
    if (slice.source == 0) return;
    Seen& seen = seen_[slice.source];
    const bool is_new = slice.step > seen.last_step && slice.direction == Direction::kForward;
    if (seen.steps == 0 || is_new) {
      ++seen.steps;
      seen.last_step = slice.step;
    }
    (seen.steps == 1 ? seen.first_ns : seen.later_ns) += slice.duration_ns();
    seen.contexts.insert(slice.context);
  }

  void finish(const ModuleTree& tree) override {
    for (const auto& [id, seen] : seen_) {
      const std::string& text = name(id);
      const size_t newline = std::min(text.find('\n'), text.size());
      result_.breaks[{text.substr(0, newline), text.substr(std::min(newline + 1, text.size()))}] +=
          {innermost_modules(tree, seen.contexts), std::max<uint64_t>(1, seen.steps - 1),
           seen.steps == 1 ? seen.first_ns : seen.later_ns};
    }
  }

 private:
  struct Seen {
    uint64_t steps = 0;
    uint64_t last_step = 0;
    int64_t first_ns = 0;  // In the step that compiles it, as a rule.
    int64_t later_ns = 0;
    std::set<ContextIndex> contexts;
  };

  /// A break in a module is also one in each module around it.
  static std::set<std::string> innermost_modules(const ModuleTree& tree,
                                                 const std::set<ContextIndex>& contexts) {
    std::set<size_t> nodes;
    for (const ContextIndex context : contexts) {
      const size_t node = tree.node_of(context);
      if (node != kNoNode && tree.nodes()[node].type != kWrappersType) nodes.insert(node);
    }
    for (const size_t node : std::set(nodes)) {
      for (size_t at = tree.nodes()[node].parent; at != kNoNode; at = tree.nodes()[at].parent) {
        nodes.erase(at);
      }
    }
    std::set<std::string> labels;
    for (const size_t node : nodes) labels.insert(tree.label(node));
    return labels;
  }

  std::map<NameIndex, Seen> seen_;
};

}  // namespace

GraphBreakCost& GraphBreakCost::operator+=(const GraphBreakCost& other) {
  modules.insert(other.modules.begin(), other.modules.end());
  steps += other.steps;
  total_ns += other.total_ns;
  return *this;
}

std::unique_ptr<Analysis> make_analysis(GraphBreakStats& result, const ReportOptions& options) {
  return std::make_unique<GraphBreakAnalysis>(result, options);
}

}  // namespace opscope::analysis
