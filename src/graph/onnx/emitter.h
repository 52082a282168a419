// What the rule for one of torch's operators uses to write ONNX's.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "graph/ir.h"

namespace opscope::graph {

class Emitter {
 public:
  /// `lowered` has the ONNX value of each value so far.
  Emitter(Graph& graph, const Node& node, const std::vector<std::optional<ValueId>>& lowered,
          std::vector<Node>& emitted)
      : node(node), graph_(graph), lowered_(lowered), emitted_(emitted) {}

  const Node& node;

  [[noreturn]] void unsupported(const std::string& why) const;

  [[nodiscard]] Type type(const Operand& operand) const {
    return graph_[operand.as<ValueId>()].type;
  }
  [[nodiscard]] Type type(std::string_view input) const { return type(node.at(input)); }
  [[nodiscard]] Type result(size_t i = 0) const { return graph_[node.outputs.at(i)].type; }
  [[nodiscard]] bool has(std::string_view input) const;
  [[nodiscard]] int64_t integer(std::string_view input) const;
  /// A dimension of "self", counted from the front.
  [[nodiscard]] int64_t axis(std::string_view input = "dim") const;

  /// A tensor or a number as a tensor, converted to `dtype` if one is given.
  ValueId tensor(const Operand& operand, const std::string& dtype = {});
  ValueId input(std::string_view name, const std::string& dtype = {}) {
    return tensor(node.at(name), dtype);
  }
  /// An input in the result's dtype.
  ValueId promoted(std::string_view name) { return input(name, result().dtype); }
  ValueId number(double value) { return tensor({value}, result().dtype); }
  ValueId integers(const Dimensions& values);
  ValueId cast(ValueId value, const std::string& dtype);
  ValueId reshape(ValueId value, const Dimensions& sizes);
  ValueId expand(ValueId value) { return emit("Expand", {value, integers(result().shape())}); }
  ValueId transpose(ValueId value, size_t rank, size_t a, size_t b);

  ValueId emit(const std::string& op, const std::vector<ValueId>& inputs,
               std::vector<Input> attributes = {});
  /// Gives the last node more outputs, and returns them all.
  std::vector<ValueId> add_outputs(size_t outputs);

 private:
  Graph& graph_;
  const std::vector<std::optional<ValueId>>& lowered_;
  std::vector<Node>& emitted_;
};

/// The ONNX values of a node's outputs, or of the first few.
struct Lowered {
  Lowered(ValueId value) : values{value} {}                      // NOLINT(*-explicit-*)
  Lowered(std::vector<ValueId> all) : values(std::move(all)) {}  // NOLINT(*-explicit-*)
  std::vector<ValueId> values;
};

/// By an operator's name, without its overload or the "_" of its in-place form.
using OnnxRules = std::unordered_map<std::string_view, std::function<Lowered(Emitter&)>>;

void add_math_rules(OnnxRules& rules);
void add_shape_rules(OnnxRules& rules);
void add_layer_rules(OnnxRules& rules);
void add_routing_rules(OnnxRules& rules);

}  // namespace opscope::graph
