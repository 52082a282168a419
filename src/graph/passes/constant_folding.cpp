#include "graph/passes/constant_folding.h"

#include <algorithm>

#include "graph/alias_db.h"

namespace opscope::graph {
namespace {

class ConstantFolder {
 public:
  ConstantFolder(const Graph& graph, const Evaluator& evaluate)
      : graph_(graph), evaluate_(evaluate), aliases_(graph), known_(graph.values.size()) {}

  void visit(Block& block) {
    std::vector<Node> nodes;
    nodes.reserve(block.nodes.size());
    for (Node& node : block.nodes) {
      if (node.op == kIf) {
        for (Block& branch : node.blocks) visit(branch);
      } else if (node.op == kConstant) {
        if (!aliases_.is_written(node.outputs[0])) known(node.outputs[0]) = node.at("id");
      } else if (always_holds(node)) {
        continue;
      } else if (fold(node, nodes)) {
        // A number has no constant node. Dead-code elimination removes the node if it can.
        if (graph_[node.outputs[0]].type.is_tensor()) continue;
      }
      nodes.push_back(std::move(node));
    }
    block.nodes = std::move(nodes);
  }

 private:
  static constexpr int64_t kMostElements = int64_t{1} << 22;

  Operand& known(ValueId value) { return known_[index_of(value)]; }

  bool always_holds(const Node& node) {
    const ValueId* value = node.is_guard() ? node.at("value").get<ValueId>() : nullptr;
    if (value == nullptr || known(*value).is_none()) return false;
    return node.op == kGuardShape || known(*value) == node.at("equals");
  }

  [[nodiscard]] bool may_be_constant(ValueId output, const Node& node) const {
    const Type& type = graph_[output].type;
    if (!type.is_tensor()) return node.outputs.size() == 1;
    return type.is_complete() && type.element_count() <= kMostElements &&
           !aliases_.is_written(output) && !aliases_.escapes(output);
  }

  bool fold(const Node& node, std::vector<Node>& nodes) {
    if (!node.is_pure() || node.aten_name().empty()) return false;
    bool foldable = true;
    for_each_value(node, [&](ValueId value) {
      foldable = foldable && !known(value).is_none() && graph_[value].type.is_tensor();
    });
    for (const ValueId output : node.outputs) foldable = foldable && may_be_constant(output, node);
    if (!foldable) return false;
    std::vector<int64_t> ids;
    for_each_value(node, [&](ValueId value) { ids.push_back(known(value).as<int64_t>()); });
    const std::vector<Operand> results = evaluate_(node, ids);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      known(node.outputs[i]) = results.at(i);
      if (!graph_[node.outputs[i]].type.is_tensor()) continue;
      nodes.push_back({std::string(kConstant), {{"id", results[i]}}, {node.outputs[i]}});
      nodes.back().origin = node.origin;
    }
    return true;
  }

  const Graph& graph_;
  const Evaluator& evaluate_;
  AliasDb aliases_;
  std::vector<Operand> known_;  // What the evaluator gave for each value, or None.
};

}  // namespace

void fold_constants(Graph& graph, const Evaluator& evaluate) {
  ConstantFolder(graph, evaluate).visit(graph.body);
}

}  // namespace opscope::graph
