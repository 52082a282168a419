#include "graph/onnx/lowering.h"

#include <algorithm>

#include "graph/alias_db.h"
#include "graph/onnx/emitter.h"

namespace opscope::graph {
namespace {

const OnnxRules& onnx_rules() {
  static const OnnxRules rules = [] {
    OnnxRules all;
    add_math_rules(all);
    add_shape_rules(all);
    add_layer_rules(all);
    add_routing_rules(all);
    return all;
  }();
  return rules;
}

class Lowering {
 public:
  explicit Lowering(Graph& graph)
      : graph_(graph),
        aliases_(graph),
        lowered_(graph.values.size()),
        members_(graph.values.size()) {
    for (const ValueId input : graph.body.parameters) lowered_[index_of(input)] = input;
  }

  Block lower(const Block& block) {
    Block result = {block.parameters, {}, {}};
    std::vector<ValueId> checks;
    for (const Node& node : block.nodes) {
      Emitter out(graph_, node, lowered_, result.nodes);
      if (node.op == kGuard) {
        checks.push_back(lower_guard(out));
      } else if (node.op == kConstant) {
        result.nodes.push_back(node);
        define(node.outputs[0], node.outputs[0]);
      } else if (node.op == kIf) {
        result.nodes.push_back(lower_branches(out));
      } else if (node.op != kGuardShape) {  // No rule takes an operator whose sizes can vary.
        lower_operator(out);
      }
    }
    const Node end = {"The result"};
    Emitter out(graph_, end, lowered_, result.nodes);
    for (const Operand& operand : block.results) {
      ValueId value = out.emit("Identity", {out.tensor(operand)});
      if (!checks.empty()) {
        ValueId shape = out.emit("Shape", {value});
        for (const ValueId zero : checks) shape = out.emit("Add", {shape, zero});
        value = out.emit("Reshape", {value, shape}, {{"allowzero", {int64_t{1}}}});
      }
      graph_[value].type = out.type(operand);
      result.results.emplace_back().content = value;
    }
    return result;
  }

 private:
  void define(ValueId original, ValueId value) {
    lowered_[index_of(original)] = value;
    members_[aliases_.group(original)].push_back(original);
  }

  /// ONNX has no assertion. This gives 0 if the guard holds, and indexes out of bounds if not.
  static ValueId lower_guard(Emitter& out) {
    const Operand& expected = out.node.at("equals");
    const std::string dtype = expected.get<double>() != nullptr ? "float64" : "int64";
    const ValueId holds =
        out.emit("Equal", {out.input("value", dtype), out.tensor(expected, dtype)});
    const ValueId index = out.cast(out.emit("Not", {holds}), "int64");
    return out.emit("Gather", {out.integers({0}), index},
                    {{"name", {"the value traced at " + out.node.origin.source + " differs"}}});
  }

  Node lower_branches(Emitter& out) {
    Node node = {std::string(kIf), {{"condition", {out.input("condition")}}}, out.node.outputs};
    node.origin = out.node.origin;
    const auto before = lowered_;
    for (const Block& branch : out.node.blocks) {
      node.blocks.push_back(lower(branch));
      lowered_ = before;
    }
    for (const ValueId output : node.outputs) {
      if (graph_[output].type.dtype.empty()) out.unsupported("its branches give different types");
      define(output, output);
    }
    return node;
  }

  /// The parts that a split makes of a contiguous tensor do not overlap, nor do their views.
  void note_parts(const Node& node) {
    const auto viewed = std::ranges::find_if(node.inputs, [](const Input& it) {
      return it.access == Access::kView || it.access == Access::kInPlace;
    });
    if (viewed == node.inputs.end() || viewed->operand.get<ValueId>() == nullptr) return;
    const auto source = viewed->operand.as<ValueId>();
    const Type& type = graph_[source].type;
    const bool splits = node.aten_name().find("split") != std::string_view::npos &&
                        type.strides == contiguous_strides(type.shape());
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (splits) {
        parts_[node.outputs[i]] = {&node, i};
      } else if (parts_.contains(source)) {
        parts_[node.outputs[i]] = parts_.at(source);
      }
    }
  }

  [[nodiscard]] bool are_disjoint(ValueId a, ValueId b) const {
    return parts_.contains(a) && parts_.contains(b) && parts_.at(a).first == parts_.at(b).first &&
           parts_.at(a).second != parts_.at(b).second;
  }

  void lower_operator(Emitter& out) {
    const Node& node = out.node;
    std::string_view name = node.aten_name();
    if (name.ends_with('_')) name.remove_suffix(1);
    const auto rule = onnx_rules().find(name);
    if (rule == onnx_rules().end()) out.unsupported("the operator is not supported");
    const auto require_sizes = [&](ValueId value) {
      const Type& type = graph_[value].type;
      if (type.is_tensor() && !type.is_complete()) out.unsupported("its types are not all known");
    };
    for_each_value(node, require_sizes);
    for (const ValueId output : node.outputs) require_sizes(output);
    const std::vector<ValueId> values = rule->second(out).values;
    // A write is only a new value. Older names for the same memory would miss it.
    for_each_written(node, [&](ValueId value) {
      if (aliases_.is_external(value)) out.unsupported("it changes an input or a parameter");
      std::erase_if(members_[aliases_.group(value)], [&](ValueId other) {
        if (are_disjoint(value, other)) return false;
        lowered_[index_of(other)].reset();
        return true;
      });
    });
    note_parts(node);
    for (size_t i = 0; i < values.size(); ++i) {
      if (index_of(values[i]) >= lowered_.size()) graph_[values[i]].type = out.result(i);
      define(node.outputs.at(i), values[i]);
    }
  }

  Graph& graph_;
  AliasDb aliases_;
  std::vector<std::optional<ValueId>> lowered_;
  std::vector<std::vector<ValueId>> members_;  // Of each alias group, so far.
  std::unordered_map<ValueId, std::pair<const Node*, size_t>> parts_;  // A split, and its output.
};

}  // namespace

void lower_to_onnx(Graph& graph) { graph.body = Lowering(graph).lower(graph.body); }

}  // namespace opscope::graph
