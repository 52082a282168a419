#include "graph/passes/fusion.h"

#include <algorithm>
#include <utility>

#include "graph/elementwise.h"

namespace opscope::graph {
namespace {

bool is_dense(const Type& type) {
  std::vector<std::pair<int64_t, int64_t>> dimensions;
  for (size_t i = 0; i < type.strides.size(); ++i) {
    if (type.shape()[i] != 1) dimensions.emplace_back(type.strides[i], type.shape()[i]);
  }
  std::ranges::sort(dimensions);
  int64_t expected = 1;
  for (const auto& [stride, size] : dimensions) {
    if (stride != expected || size == 0) return false;
    expected *= size;
  }
  return true;
}

/// The stride of a dimension of size 1 moves nothing.
bool has_same_layout(const Type& a, const Type& b) {
  if (a.sizes != b.sizes) return false;
  for (size_t i = 0; i < a.strides.size(); ++i) {
    if (a.shape()[i] != 1 && a.strides[i] != b.strides[i]) return false;
  }
  return true;
}

bool is_fusible(const Graph& graph, const Node& node) {
  if (!node.is_pure() || !as_elementwise(node)) return false;
  const Type& type = graph[node.outputs[0]].type;
  bool fusible = type.is_complete() && type.device == "cpu" &&
                 (type.dtype == "float32" || type.dtype == "float64") && is_dense(type);
  for_each_value(node, [&](ValueId value) {
    const Type& input = graph[value].type;
    fusible &= input.is_complete() && input.dtype == type.dtype && input.device == type.device;
  });
  return fusible;
}

bool is_mean_before_group(const Graph& graph, const Node& node, const Node& next) {
  if (node.op != "aten::mean.dim" || !is_fusible(graph, next)) return false;
  const Type& input = graph[node.at("self").as<ValueId>()].type;
  const Type& mean = graph[node.outputs[0]].type;
  bool is_used = false;
  for_each_value(next, [&](ValueId value) { is_used |= value == node.outputs[0]; });
  return is_used && has_same_layout(mean, graph[next.outputs[0]].type) && input.is_complete() &&
         input.dtype == mean.dtype;
}

/// On the CPU, torch's mean is a sum and then a division, which can join the group that follows.
void split_means(Graph& graph, Block& block) {
  std::vector<Node> nodes;
  for (auto node = block.nodes.begin(); node != block.nodes.end(); ++node) {
    for (Block& branch : node->blocks) split_means(graph, branch);
    if (node + 1 != block.nodes.end() && is_mean_before_group(graph, *node, node[1])) {
      const int64_t count = graph[node->at("self").as<ValueId>()].type.element_count() /
                            graph[node->outputs[0]].type.element_count();
      Node& sum = nodes.emplace_back(*node);
      sum.op = "aten::sum.dim_IntList";
      sum.outputs = {graph.derive(node->outputs[0])};
      node->op = "aten::div.Scalar";
      node->inputs = {{"self", {sum.outputs[0]}}, {"other", {count}}};
    }
    nodes.push_back(std::move(*node));
  }
  block.nodes = std::move(nodes);
}

class GraphFuser {
 public:
  explicit GraphFuser(Graph& graph)
      : graph_(graph),
        use_counts_(graph.values.size()),
        group_of_(graph.values.size(), kNoGroup),
        inner_(graph.values.size()) {
    count_uses(graph.body);
  }

  // A group takes the place of its last member, so it closes at the first outside use of a value.
  void visit(Block& block) {
    const size_t first_group = first_open_ = groups_.size();
    for (size_t i = 0; i < block.nodes.size(); ++i) {
      const Node& node = block.nodes[i];
      if (is_fusible(graph_, node)) {
        add_to_group(block, i);
      } else if (node.mutates() || node.effect == Effect::kOpaque || node.op == kIf ||
                 node.is_guard()) {
        first_open_ = groups_.size();
      } else {
        for_each_value(node, [&](ValueId value) {
          if (FusionGroup* group = open_group(value)) group->is_open = false;
        });
      }
    }
    for (size_t i = first_group; i < groups_.size(); ++i) {
      if (groups_[i].members.size() > 1) create_fusion_group(block, i);
    }
    filter_nodes(block, [](const Node& node) { return !node.op.empty(); });
    for (Node& node : block.nodes) {
      if (node.op != kIf) continue;
      for (Block& branch : node.blocks) visit(branch);
    }
  }

 private:
  static constexpr size_t kNoGroup = SIZE_MAX;
  static constexpr size_t kMostMembers = 48;

  struct FusionGroup {
    std::vector<size_t> members;  // Positions in the block.
    bool is_open = true;
  };

  void count_uses(const Block& block) {
    const auto count = [&](ValueId value) { ++use_counts_[index_of(value)]; };
    for (const Node& node : block.nodes) {
      for_each_value(node, count);
      for (const Block& nested : node.blocks) count_uses(nested);
    }
    for (const Operand& result : block.results) for_each_value(result, count);
  }

  FusionGroup* open_group(ValueId value) {
    const size_t id = group_of_[index_of(value)];
    return id != kNoGroup && id >= first_open_ && groups_[id].is_open ? &groups_[id] : nullptr;
  }

  void add_to_group(const Block& block, size_t position) {
    const Node& node = block.nodes[position];
    const Type& type = graph_[node.outputs[0]].type;
    FusionGroup joined = {{position}};
    for_each_value(node, [&](ValueId value) {
      FusionGroup* group = open_group(value);
      if (group == nullptr) return;
      group->is_open = false;
      if (has_same_layout(graph_[value].type, type) &&
          joined.members.size() + group->members.size() <= kMostMembers) {
        joined.members.insert(joined.members.end(), group->members.begin(), group->members.end());
        group->members = std::vector<size_t>();
      }
    });
    for (const size_t member : joined.members) {
      group_of_[index_of(block.nodes[member].outputs[0])] = groups_.size();
    }
    groups_.push_back(std::move(joined));
  }

  /// Leaves the other members' places with empty operators.
  void create_fusion_group(Block& block, size_t id) {
    std::vector<size_t>& members = groups_[id].members;
    std::ranges::sort(members);
    Block body;
    std::vector<ValueId> inputs;
    std::vector<ValueId> defined;
    for (const size_t member : members) {
      Node& node = body.nodes.emplace_back(std::exchange(block.nodes[member], {}));
      replace_values(node, [&](ValueId value) {
        if (group_of_[index_of(value)] == id) {
          --use_counts_[index_of(value)];
        } else if (std::ranges::find(inputs, value) == inputs.end()) {
          inputs.push_back(value);
          body.parameters.push_back(inner_[index_of(value)] = graph_.derive(value));
        }
        return inner_[index_of(value)];
      });
      const ValueId output = defined.emplace_back(node.outputs[0]);
      node.outputs[0] = inner_[index_of(output)] = graph_.derive(output);
    }
    Node group = {std::string(kFusionGroup), {{"inputs", Operand::of(inputs)}}};
    for (const ValueId value : defined) {
      if (use_counts_[index_of(value)] == 0 && value != defined.back()) continue;
      group.outputs.push_back(value);
      body.results.emplace_back().content = inner_[index_of(value)];
    }
    group.origin = body.nodes.back().origin;
    group.blocks.push_back(std::move(body));
    block.nodes[members.back()] = std::move(group);
  }

  Graph& graph_;
  std::vector<size_t> use_counts_;  // Once a value is in a group, of the uses outside it.
  std::vector<size_t> group_of_;
  std::vector<ValueId> inner_;  // A value's counterpart inside the group being created.
  std::vector<FusionGroup> groups_;
  size_t first_open_ = 0;
};

}  // namespace

void fuse_elementwise(Graph& graph) {
  split_means(graph, graph.body);
  GraphFuser(graph).visit(graph.body);
}

}  // namespace opscope::graph
