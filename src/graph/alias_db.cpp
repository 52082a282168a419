#include "graph/alias_db.h"

#include <numeric>

namespace opscope::graph {

AliasDb::AliasDb(const Graph& graph) : groups_(graph.values.size()), flags_(graph.values.size()) {
  std::iota(groups_.begin(), groups_.end(), 0);
  for (const ValueId input : graph.body.parameters) {
    unite(graph.body.parameters[0], input);
    flags_[index_of(input)] |= kExternal;
  }
  for (const Operand& result : graph.body.results) {
    for_each_value(result, [&](ValueId value) { flags_[index_of(value)] |= kEscapes; });
  }
  for_each_node(graph.body, [&](const Node& node) { add(node); });
  for (size_t value = 0; value < groups_.size(); ++value) {
    groups_[value] = find(value);
    flags_[groups_[value]] |= flags_[value];
  }
}

size_t AliasDb::find(size_t value) {
  while (groups_[value] != value) value = groups_[value] = groups_[groups_[value]];
  return value;
}

void AliasDb::unite(ValueId a, ValueId b) {
  const size_t root = find(index_of(a));
  groups_[find(index_of(b))] = root;
}

void AliasDb::add(const Node& node) {
  for_each_written(node, [&](ValueId value) { flags_[index_of(value)] |= kWritten; });
  const bool is_opaque = node.effect == Effect::kOpaque;
  for (const ValueId output : node.outputs) {
    if (is_opaque) flags_[index_of(output)] |= kExternal;
  }
  for (const Input& input : node.inputs) {
    if (!(is_opaque || aliases(input.access)) || node.outputs.empty()) continue;
    for_each_value(input.operand, [&](ValueId value) { unite(value, node.outputs[0]); });
    for (const ValueId output : node.outputs) unite(node.outputs[0], output);
  }
  if (node.op != kIf) return;
  for (const Block& block : node.blocks) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      for_each_value(block.results[i], [&](ValueId value) { unite(value, node.outputs[i]); });
    }
  }
}

}  // namespace opscope::graph
