#include "graph/passes/shape_profile.h"

namespace opscope::graph {
namespace {

void strip_profile_nodes(Block& block, const std::vector<ValueId>& originals) {
  const auto original = [&](ValueId value) { return originals[index_of(value)]; };
  filter_nodes(block, [&](Node& node) {
    if (node.op == kProfile) return false;
    replace_values(node, original);
    for (Block& nested : node.blocks) strip_profile_nodes(nested, originals);
    return true;
  });
  for (Operand& result : block.results) replace_values(result, original);
}

}  // namespace

void ShapeProfile::insert_nodes(Graph& graph) {
  const std::lock_guard lock(mutex_);
  instrument(graph, graph.body);
}

void ShapeProfile::instrument(Graph& graph, Block& block) {
  std::vector<Node> nodes;
  nodes.reserve(3 * block.nodes.size());
  uint32_t call = 0;
  const auto insert_profile = [&](ValueId value) {
    if (!graph[value].type.is_tensor()) return value;
    const ValueId profiled = graph.derive(value);
    Node& node = nodes.emplace_back();
    node.op = kProfile;
    node.inputs = {{"value", {value}, Access::kView},
                   {"slot", {static_cast<int64_t>(seen_.size())}}};
    node.outputs = {profiled};
    node.origin.call = call;
    seen_.emplace_back();
    return profiled;
  };
  for (Node& node : block.nodes) {
    call = node.origin.call;
    replace_values(node, insert_profile);
    for (Block& nested : node.blocks) instrument(graph, nested);
    nodes.push_back(std::move(node));
  }
  for (Operand& result : block.results) replace_values(result, insert_profile);
  block.nodes = std::move(nodes);
}

void ShapeProfile::record(size_t slot, const Type& type) {
  const std::lock_guard lock(mutex_);
  std::optional<Type>& seen = seen_.at(slot);
  if (seen != type) seen = seen ? merge(*seen, type) : type;
}

void ShapeProfile::remove_nodes(Graph& graph) const {
  const std::lock_guard lock(mutex_);
  std::vector<ValueId> originals = graph.value_ids();
  std::vector<bool> is_profiled(graph.values.size());
  for_each_node(graph.body, [&](const Node& node) {
    // A conditional's results keep their types, which also cover a branch that no run took.
    if (node.op == kIf) {
      for (const ValueId output : node.outputs) is_profiled[index_of(output)] = true;
    }
    if (node.op != kProfile) return;
    const ValueId value = originals[index_of(node.at("value").as<ValueId>())];
    originals[index_of(node.outputs[0])] = value;
    const std::optional<Type>& seen = seen_.at(node.at("slot").as<int64_t>());
    if (!seen) return;
    graph[value].type = is_profiled[index_of(value)] ? merge(graph[value].type, *seen) : *seen;
    is_profiled[index_of(value)] = true;
  });
  strip_profile_nodes(graph.body, originals);
}

}  // namespace opscope::graph
