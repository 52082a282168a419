#include "graph/passes/dead_code.h"

#include <algorithm>

#include "graph/alias_db.h"

namespace opscope::graph {
namespace {

class DeadCodeEliminator {
 public:
  explicit DeadCodeEliminator(const Graph& graph)
      : aliases_(graph), is_used_(graph.values.size()), is_read_later_(graph.values.size()) {}

  void visit(Block& block) {
    const auto use = [&](ValueId value) {
      is_used_[index_of(value)] = true;
      is_read_later_[aliases_.group(value)] = true;
    };
    for (const Operand& result : block.results) for_each_value(result, use);
    std::vector<bool> is_live(block.nodes.size());
    for (size_t i = block.nodes.size(); i-- > 0;) {
      Node& node = block.nodes[i];
      is_live[i] = is_needed(node);
      if (!is_live[i]) continue;
      for (Block& nested : node.blocks) visit(nested);
      for_each_value(node, use);
    }
    size_t position = 0;
    filter_nodes(block, [&](const Node&) -> bool { return is_live[position++]; });
  }

 private:
  [[nodiscard]] bool is_needed(const Node& node) const {
    if (node.effect != Effect::kNone || (node.outputs.empty() && !node.mutates())) return true;
    bool needed =
        std::ranges::any_of(node.outputs, [&](ValueId v) { return is_used_[index_of(v)]; });
    for_each_written(node, [&](ValueId value) {
      needed |= aliases_.is_external(value) || is_read_later_[aliases_.group(value)];
    });
    for (const Block& block : node.blocks) {
      needed = needed || std::ranges::any_of(block.nodes, [&](auto& n) { return is_needed(n); });
    }
    return needed;
  }

  AliasDb aliases_;
  std::vector<bool> is_used_;
  std::vector<bool> is_read_later_;  // By alias group.
};

}  // namespace

void eliminate_dead_code(Graph& graph) { DeadCodeEliminator(graph).visit(graph.body); }

}  // namespace opscope::graph
