#include "replay/backward_guards.h"

#include <unordered_set>

#include "graph/alias_db.h"

namespace opscope::replay {

void hoist_guards(std::vector<graph::Node>& nodes, const Tracer& tracer,
                  std::vector<graph::Node>& forward) {
  if (std::ranges::none_of(nodes, &graph::Node::is_guard)) return;
  std::unordered_set<graph::ValueId> of_custom_operators;
  std::unordered_set<graph::ValueId> wanted;
  for (const graph::Node& node : nodes) {
    if (node.effect != graph::Effect::kOpaque) continue;
    for (const graph::ValueId output : node.outputs) {
      const graph::Type& type = tracer.graph[output].type;
      if (type.is_tensor() || type.kind == graph::TypeKind::kNone)
        of_custom_operators.insert(output);
    }
  }
  const auto moves = [&](const graph::Node& node) {
    return node.is_guard() && !of_custom_operators.contains(node.at("value").as<graph::ValueId>());
  };
  const auto memory = [&](graph::ValueId value) { return tracer.table.storage_of_value(value); };
  std::unordered_set<const c10::StorageImpl*> read;
  std::vector<graph::Node> hoisted;
  bool is_possible = true;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    bool is_needed = moves(*node);
    for (const graph::ValueId output : node->outputs) is_needed |= wanted.erase(output) != 0;
    for_each_written(*node,
                     [&](graph::ValueId value) { is_needed |= read.contains(memory(value)); });
    if (!is_needed) continue;
    is_possible &= node->effect == graph::Effect::kNone;
    for_each_value(*node, [&](graph::ValueId value) {
      if (tracer.is_forward(value)) return;
      wanted.insert(value);
      read.insert(memory(value));
    });
    hoisted.emplace_back(*node).origin.call = 0;
  }
  if (hoisted.empty()) return;
  if (!is_possible || !wanted.empty()) {
    throw FallbackReason{
        "which operators backward runs depends on a gradient's values or on a mask",
        hoisted[0].origin.source};
  }
  tracer.require_undoable();
  forward.insert(forward.end(), hoisted.rbegin(), hoisted.rend());
  std::erase_if(nodes, moves);
}

}  // namespace opscope::replay
