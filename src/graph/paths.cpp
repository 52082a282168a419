#include "graph/paths.h"

#include <algorithm>
#include <unordered_map>

namespace opscope::graph {
namespace {

class TraceJoiner {
 public:
  TraceJoiner(std::span<const Graph* const> traces, bool numbered) : numbered_(numbered) {
    joined_.name = traces.back()->name;
    for (const ValueId input : traces.back()->body.parameters) {
      const Value& value = (*traces.back())[input];
      joined_.body.parameters.push_back(joined_.add(value.type, value.name));
    }
    for (const Graph* trace : traces) {
      JoinedTrace path = {trace, static_cast<int64_t>(paths_.size()), {}};
      path.values.resize(trace->values.size());
      for (size_t i = 0; i < trace->body.parameters.size(); ++i) {
        path.values[index_of(trace->body.parameters[i])] = joined_.body.parameters.at(i);
      }
      result_count_ = std::max(result_count_, trace->body.results.size());
      paths_.push_back(std::move(path));
    }
  }

  std::optional<Graph> join() && {
    std::vector<JoinedTrace*> all;
    for (JoinedTrace& path : paths_) all.push_back(&path);
    if (!fill(joined_.body, all, 0)) return std::nullopt;
    return std::move(joined_);
  }

 private:
  struct JoinedTrace {
    const Graph* trace;
    int64_t number;
    std::vector<ValueId> values;  // In the joined graph.

    [[nodiscard]] Node node(size_t position) const {
      Node copy = trace->body.nodes[position];
      replace_values(copy, [&](ValueId value) { return values[index_of(value)]; });
      return copy;
    }
  };

  bool fill(Block& block, const std::vector<JoinedTrace*>& paths, size_t position) {
    const JoinedTrace& first = *paths[0];
    for (; position < first.trace->body.nodes.size(); ++position) {
      Node node = first.node(position);
      std::vector<JoinedTrace*> same = {paths[0]};
      std::vector<JoinedTrace*> opposite;
      for (JoinedTrace* path : std::span(paths).subspan(1)) {
        if (position >= path->trace->body.nodes.size()) return false;
        const Node other = path->node(position);
        if (other.op != node.op || other.outputs.size() != node.outputs.size()) return false;
        (other.inputs == node.inputs ? same : opposite).push_back(path);
        if (other.inputs != node.inputs &&
            (node.op != kGuard || other.at("value") != node.at("value") ||
             node.at("equals").get<bool>() == nullptr)) {
          return false;
        }
      }
      if (!opposite.empty()) {
        if (!node.at("equals").as<bool>()) same.swap(opposite);
        return branch(block, node, same, opposite, position + 1);
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        node.outputs[i] = joined_.add((*first.trace)[node.outputs[i]].type);
        for (JoinedTrace* path : paths) {
          path->values[index_of(path->trace->body.nodes[position].outputs[i])] = node.outputs[i];
        }
      }
      block.nodes.push_back(std::move(node));
    }
    block.results = first.trace->body.results;
    for (Operand& result : block.results) {
      replace_values(result, [&](ValueId value) { return first.values[index_of(value)]; });
    }
    block.results.resize(result_count_);
    if (numbered_) block.results.emplace_back().content = first.number;
    return paths.size() == 1;
  }

  bool branch(Block& block, const Node& guard, const std::vector<JoinedTrace*>& if_true,
              const std::vector<JoinedTrace*>& if_false, size_t position) {
    Node node = {std::string(kIf), {{"condition", guard.at("value")}}};
    node.origin = guard.origin;
    node.blocks.resize(2);
    if (!fill(node.blocks[0], if_true, position) || !fill(node.blocks[1], if_false, position)) {
      return false;
    }
    for (size_t i = 0; i < node.blocks[0].results.size(); ++i) {
      node.outputs.push_back(joined_.add(
          merge(type_of(node.blocks[0].results[i]), type_of(node.blocks[1].results[i]))));
      block.results.emplace_back().content = node.outputs.back();
    }
    block.nodes.push_back(std::move(node));
    return true;
  }

  [[nodiscard]] Type type_of(const Operand& result) const {
    if (const auto* value = result.get<ValueId>()) return joined_[*value].type;
    return {result.is_none() ? TypeKind::kNone : TypeKind::kInt};
  }

  bool numbered_;
  Graph joined_;
  std::vector<JoinedTrace> paths_;
  size_t result_count_ = 0;
};

bool runs_same_operators(const Block& a, const Block& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const Node& x, const Node& y) {
    return x.op == y.op && x.outputs == y.outputs &&
           std::ranges::equal(x.blocks, y.blocks, runs_same_operators);
  });
}

}  // namespace

std::optional<Graph> join_paths(std::span<const Graph* const> traces, bool numbered) {
  return TraceJoiner(traces, numbered).join();
}

void generalize_types(Graph& shown, const Graph& trace, std::span<const Graph* const> others) {
  std::unordered_map<std::string, Type> types;
  for (const Value& value : trace.values) types[value.name] = value.type;
  for (const Graph* other : others) {
    // Inputs come first among a joined graph's values.
    size_t count = std::min(trace.body.parameters.size(), other->body.parameters.size());
    if (trace.values.size() == other->values.size() &&
        runs_same_operators(trace.body, other->body)) {
      count = trace.values.size();
    }
    for (size_t i = 0; i < count; ++i) {
      const Value& value = trace.values[i];
      if (value.name != other->values[i].name) continue;
      types[value.name] = merge(types[value.name], other->values[i].type);
    }
  }
  for (Value& value : shown.values) {
    const auto found = types.find(value.name.substr(0, value.name.find('~')));
    if (found != types.end()) value.type = merge(value.type, found->second);
  }
}

}  // namespace opscope::graph
