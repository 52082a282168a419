#include "graph/lint.h"

#include <algorithm>
#include <bit>

#include "graph/text.h"

namespace opscope::graph {
namespace {

class Linter {
 public:
  explicit Linter(const Graph& graph)
      : graph_(graph),
        depths_(graph.values.size(), kUndefined),
        names_(std::bit_ceil(2 * graph.values.size() + 1)) {}

  /// Values from blocks shallower than `min_depth` are out of scope.
  void check_block(const Block& block, int depth, int min_depth) {
    const Node* owner = node_;
    for (const ValueId parameter : block.parameters) define(parameter, depth);
    for (const Node& node : block.nodes) check_node(node, depth, min_depth);
    node_ = owner;
    for (const Operand& result : block.results) use(result, min_depth);
    if (depth == 1) return;
    for (const ValueId parameter : block.parameters) depths_[index_of(parameter)] = kOutOfScope;
    for (const Node& node : block.nodes) {
      for (const ValueId output : node.outputs) depths_[index_of(output)] = kOutOfScope;
    }
  }

 private:
  static constexpr int kUndefined = 0;
  static constexpr int kOutOfScope = -1;

  [[noreturn]] void fail(const std::string& problem) const {
    std::string place = node_ == nullptr ? "the graph" : node_->op;
    if (node_ != nullptr && !node_->origin.source.empty()) place += " at " + node_->origin.source;
    throw GraphError("lint: in " + place + ", " + problem);
  }

  void require(bool holds, const char* problem) const {
    if (!holds) fail(problem);
  }

  /// An open-addressed set: lint runs after every pass, and must not allocate for each value.
  bool insert_name(const std::string& name) {
    for (size_t slot = std::hash<std::string>()(name);; ++slot) {
      const std::string*& holder = names_[slot & (names_.size() - 1)];
      if (holder != nullptr && *holder == name) return false;
      if (holder != nullptr) continue;
      holder = &name;
      return true;
    }
  }

  void define(ValueId id, int depth) {
    require(index_of(id) < depths_.size(), "a value belongs to another graph");
    const Value& value = graph_[id];
    require(!value.name.empty() && std::ranges::all_of(value.name, is_name_character),
            "a value has a name that would not parse");
    if (depths_[index_of(id)] != kUndefined || !insert_name(value.name)) {
      fail("%" + value.name + " is defined twice");
    }
    require(value.type.strides.size() == value.type.shape().size(),
            "a type lacks a stride for each size");
    depths_[index_of(id)] = depth;
  }

  void use(const Operand& operand, int min_depth) const {
    for_each_value(operand, [&](ValueId id) {
      require(index_of(id) < depths_.size(), "a value belongs to another graph");
      if (depths_[index_of(id)] < min_depth) fail("%" + graph_[id].name + " is not defined here");
    });
  }

  void check_node(const Node& node, int depth, int min_depth) {
    node_ = &node;
    for (const Input& input : node.inputs) {
      require(node.find(input.name) == &input.operand, "two inputs have one name");
      use(input.operand, min_depth);
      if (input.access == Access::kRead) continue;
      for_each_value(input.operand, [&](ValueId id) {
        require(graph_[id].type.is_tensor(), "what is viewed or written is not a tensor");
      });
    }
    for (const Block& block : node.blocks) {
      check_block(block, depth + 1, node.op == kFusionGroup ? depth + 1 : min_depth);
    }
    for (const ValueId output : node.outputs) define(output, depth);
    require(node.blocks.size() == (node.op == kIf            ? 2U
                                   : node.op == kFusionGroup ? 1U
                                                             : 0U),
            "the number of blocks is wrong");
    if (node.op.starts_with("prim::")) check_primitive(node);
  }

  [[nodiscard]] const Type* type_of(const Operand* operand) const {
    const ValueId* id = operand != nullptr ? operand->get<ValueId>() : nullptr;
    return id != nullptr ? &graph_[*id].type : nullptr;
  }

  void check_signature(const Node& node, std::initializer_list<const char*> inputs,
                       size_t outputs) const {
    for (const char* name : inputs) {
      if (node.find(name) == nullptr) fail(std::string("the input ") + name + " is missing");
    }
    require(node.outputs.size() == outputs, "the number of outputs is wrong");
  }

  /// Whether something of one type may also be of the other.
  void check_fit(const Operand& operand, ValueId receiver) const {
    const Type* given = type_of(&operand);
    const Type& taken = graph_[receiver].type;
    if (given == nullptr || taken.kind == TypeKind::kAny) return;
    bool fits = given->kind == taken.kind &&
                (given->dtype == taken.dtype || given->dtype.empty() || taken.dtype.empty());
    if (given->sizes && taken.sizes) {
      fits &= std::ranges::equal(*given->sizes, *taken.sizes, [](int64_t a, int64_t b) {
        return a == b || a == kUnknown || b == kUnknown;
      });
    }
    if (!fits) fail("the type of %" + graph_[receiver].name + " does not fit what it is given");
  }

  void check_primitive(const Node& node) const {
    for (const Block& block : node.blocks) {
      check_signature(node, {node.op == kIf ? "condition" : "inputs"}, block.results.size());
      for (size_t i = 0; i < node.outputs.size(); ++i) check_fit(block.results[i], node.outputs[i]);
    }
    if (node.op == kIf) {
      const Type* condition = type_of(node.find("condition"));
      require(condition != nullptr && condition->kind == TypeKind::kBool,
              "the condition is not a bool value");
      require(node.blocks[0].parameters.empty() && node.blocks[1].parameters.empty(),
              "a branch has parameters");
    } else if (node.op == kFusionGroup) {
      const Block& body = node.blocks[0];
      const auto* inputs = node.at("inputs").get<OperandList>();
      require(inputs != nullptr && inputs->size() == body.parameters.size(),
              "the inputs do not match the block's parameters");
      for (size_t i = 0; i < inputs->size(); ++i) check_fit((*inputs)[i], body.parameters[i]);
      require(std::ranges::all_of(body.nodes, &Node::is_pure), "a fused node has an effect");
    } else if (node.op == kProfile) {
      check_signature(node, {"value", "slot"}, 1);
      check_fit(node.at("value"), node.outputs[0]);
    } else if (node.op == kGuard) {
      check_signature(node, {"value", "equals"}, 0);
    } else if (node.op == kGuardShape) {
      check_signature(node, {"value", "sizes", "strides"}, 0);
    } else if (node.op == kRestride) {
      check_signature(node, {"value", "strides"}, 1);
    } else {
      require(node.op == kConstant, "the operator is unknown");
      check_signature(node, {"id"}, 1);
    }
  }

  const Graph& graph_;
  const Node* node_ = nullptr;
  std::vector<int> depths_;  // Of the block that defines each value.
  std::vector<const std::string*> names_;
};

}  // namespace

void lint(const Graph& graph) { Linter(graph).check_block(graph.body, 1, 1); }

}  // namespace opscope::graph
