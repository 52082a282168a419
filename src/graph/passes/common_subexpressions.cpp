#include "graph/passes/common_subexpressions.h"

#include <algorithm>
#include <bit>

#include "graph/alias_db.h"

namespace opscope::graph {
namespace {

class CommonSubexpressionEliminator {
 public:
  explicit CommonSubexpressionEliminator(const Graph& graph)
      : aliases_(graph),
        write_counts_(graph.values.size()),
        replacements_(graph.value_ids()),
        table_(std::bit_ceil(2 * graph.values.size() + 1)) {}

  void visit(Block& block) {
    const auto replacement = [&](ValueId value) { return replacements_[index_of(value)]; };
    std::vector<HashSlot*> added;
    std::vector<bool> is_kept;
    for (Node& node : block.nodes) {
      replace_values(node, replacement);
      if (node.op == kIf) {
        for (Block& branch : node.blocks) visit(branch);
      }
      for_each_written(node, [&](ValueId value) { ++write_counts_[aliases_.group(value)]; });
      is_kept.push_back(!is_candidate(node) || !replace(node, added));
    }
    for (Operand& result : block.results) replace_values(result, replacement);
    // Emptying the newest slots leaves the probe sequences of the older ones whole.
    for (HashSlot* slot : added) *slot = {};
    size_t position = 0;
    filter_nodes(block, [&](const Node&) -> bool { return is_kept[position++]; });
  }

 private:
  struct HashSlot {
    const Node* node = nullptr;
    uint64_t hash = 0;
    uint64_t writes = 0;  // To its inputs, before it ran.
  };

  [[nodiscard]] bool is_candidate(const Node& node) const {
    return node.is_pure() && node.blocks.empty() &&
           std::ranges::none_of(node.outputs, [&](ValueId v) { return aliases_.is_written(v); });
  }

  static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32U);
  }

  static uint64_t hash_of(const Operand& operand, uint64_t hash) {
    if (const auto* value = operand.get<ValueId>()) return mix(hash, index_of(*value));
    if (operand.is_number()) return mix(hash, std::bit_cast<uint64_t>(operand.number()));
    if (const auto* list = operand.get<OperandList>()) {
      for (const Operand& element : *list) hash = hash_of(element, hash);
    }
    return mix(hash, operand.content.index());
  }

  /// True if an earlier node now replaces this one.
  bool replace(const Node& node, std::vector<HashSlot*>& added) {
    HashSlot mine = {&node, std::hash<std::string>()(node.op)};
    for_each_value(node, [&](ValueId v) { mine.writes += write_counts_[aliases_.group(v)]; });
    for (const Input& input : node.inputs) mine.hash = hash_of(input.operand, mine.hash);
    mine.hash = mix(mine.hash, mine.writes);
    for (size_t i = mine.hash;; ++i) {
      HashSlot& slot = table_[i & (table_.size() - 1)];
      if (slot.node == nullptr) {
        slot = mine;
        added.push_back(&slot);
        return false;
      }
      const Node& earlier = *slot.node;
      if (slot.hash != mine.hash || slot.writes != mine.writes || earlier.op != node.op ||
          earlier.inputs != node.inputs || earlier.autocast != node.autocast ||
          earlier.outputs.size() != node.outputs.size()) {
        continue;
      }
      if (std::ranges::any_of(node.outputs, [&](ValueId v) { return aliases_.escapes(v); })) {
        return false;
      }
      for (size_t k = 0; k < node.outputs.size(); ++k) {
        replacements_[index_of(node.outputs[k])] = earlier.outputs[k];
      }
      return true;
    }
  }

  AliasDb aliases_;
  std::vector<uint64_t> write_counts_;  // By alias group.
  std::vector<ValueId> replacements_;
  std::vector<HashSlot> table_;
};

}  // namespace

void eliminate_common_subexpressions(Graph& graph) {
  CommonSubexpressionEliminator(graph).visit(graph.body);
}

}  // namespace opscope::graph
