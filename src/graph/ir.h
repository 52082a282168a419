// The graph: typed SSA with nested blocks. Everything is a value type, so a graph copies by
// assignment, and values are named by their index in the graph.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/type.h"

namespace opscope::graph {

/// A graph is malformed, or a pass cannot do its work.
struct GraphError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The operators that are not torch's.
inline constexpr std::string_view kConstant = "prim::Constant";        // (id)
inline constexpr std::string_view kGuard = "prim::Guard";              // (value, equals)
inline constexpr std::string_view kGuardShape = "prim::GuardShape";    // (value, sizes, strides)
inline constexpr std::string_view kIf = "prim::If";                    // (condition), two blocks
inline constexpr std::string_view kFusionGroup = "prim::FusionGroup";  // (inputs), one block
inline constexpr std::string_view kProfile = "prim::Profile";          // (value, slot)
inline constexpr std::string_view kRestride = "prim::Restride";        // (value, strides)

enum class ValueId : uint32_t {};
constexpr size_t index_of(ValueId id) { return static_cast<size_t>(id); }

struct Value {
  std::string name;
  Type type;
};

struct Operand;
using OperandList = std::vector<Operand>;

/// What a node is given: None, a literal, a value, or a list of these.
struct Operand {
  std::variant<std::monostate, bool, int64_t, double, std::string, ValueId, OperandList> content =
      {};

  static Operand of(const Dimensions& numbers);
  static Operand of(const std::vector<ValueId>& values);

  template <class T>
  [[nodiscard]] const T* get() const {
    return std::get_if<T>(&content);
  }
  /// Throws GraphError if it holds something else.
  template <class T>
  [[nodiscard]] const T& as() const {
    if (const T* held = get<T>()) return *held;
    throw GraphError("an operand has the wrong type");
  }
  [[nodiscard]] bool is_none() const { return content.index() == 0; }
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] Dimensions integers() const;
  /// Floats compare by their bits: NaN equals itself, and the two zeros differ.
  bool operator==(const Operand& other) const;
};

/// What a node does to the tensors of an input, besides reading them.
enum class Access : uint8_t {
  kRead,
  kView,     // The outputs may share their memory.
  kWrite,    // It changes them.
  kInPlace,  // Both.
};
constexpr bool writes(Access access) { return access >= Access::kWrite; }
constexpr bool aliases(Access access) {
  return access == Access::kView || access == Access::kInPlace;
}

struct Input {
  std::string name;  // As in the operator's schema.
  Operand operand;
  Access access = Access::kRead;

  bool operator==(const Input&) const = default;
};

enum class Effect : uint8_t {
  kNone,
  kRandom,  // It draws from the default generator.
  kOpaque,  // It is not torch's own, and may do anything.
};

/// Where in the program a node came from.
struct Origin {
  std::string module = {};  // As named_modules() has it.
  std::string source = {};  // file:line
  uint32_t call = 0;        // The tracer's number for the module's call. Not part of the text.
};

struct Node;

struct Block {
  std::vector<ValueId> parameters;
  std::vector<Node> nodes;
  std::vector<Operand> results;
};

struct Node {
  std::string op;  // With its overload, such as "aten::add.Tensor".
  std::vector<Input> inputs = {};
  std::vector<ValueId> outputs = {};
  std::vector<Block> blocks = {};
  Effect effect = Effect::kNone;
  std::string autocast = {};  // "device:dtype" if autocast applies to what the operator calls.
  Origin origin = {};

  [[nodiscard]] const Operand* find(std::string_view name) const;
  /// Throws GraphError if there is no such input.
  [[nodiscard]] const Operand& at(std::string_view name) const;
  /// "add" for "aten::add.Tensor", and empty for an operator outside aten.
  [[nodiscard]] std::string_view aten_name() const;
  [[nodiscard]] bool is_guard() const { return op == kGuard || op == kGuardShape; }
  [[nodiscard]] bool mutates() const;
  /// Whether computing its outputs is all that it does.
  [[nodiscard]] bool is_pure() const;
};

struct Graph {
  std::string name = {};
  std::vector<Value> values = {};
  Block body = {};

  Value& operator[](ValueId id) { return values[index_of(id)]; }
  const Value& operator[](ValueId id) const { return values[index_of(id)]; }

  /// Without a name it is numbered.
  ValueId add(Type type, std::string value_name = {});
  /// A new value with the type of `original`, and its name up to the "~".
  ValueId derive(ValueId original);
  /// Every id, in order: the start of a table that maps values to their replacements.
  [[nodiscard]] std::vector<ValueId> value_ids() const;
};

/// Calls `visit(ValueId)` for each value in an operand.
template <class Visit>
void for_each_value(const Operand& operand, Visit&& visit) {
  if (const auto* value = operand.get<ValueId>()) {
    visit(*value);
  } else if (const auto* list = operand.get<OperandList>()) {
    for (const Operand& element : *list) for_each_value(element, visit);
  }
}

template <class Visit>
void for_each_value(const Node& node, Visit&& visit) {
  for (const Input& input : node.inputs) for_each_value(input.operand, visit);
}

/// Puts `replace(ValueId)`, an Operand or a ValueId, in the place of each value.
template <class Replace>
void replace_values(Operand& operand, Replace&& replace) {
  if (const auto* value = operand.get<ValueId>()) {
    operand = Operand{replace(*value)};
  } else if (auto* list = std::get_if<OperandList>(&operand.content)) {
    for (Operand& element : *list) replace_values(element, replace);
  }
}

template <class Replace>
void replace_values(Node& node, Replace&& replace) {
  for (Input& input : node.inputs) replace_values(input.operand, replace);
}

/// Visits the nodes in the order of the text: each before those nested in it.
template <class AnyBlock, class Visit>
void for_each_node(AnyBlock& block, Visit&& visit) {
  for (auto& node : block.nodes) {
    visit(node);
    for (auto& nested : node.blocks) for_each_node(nested, visit);
  }
}

/// Keeps the nodes for which `keep(Node&)` is true. It is called once for each, in order.
template <class Keep>
void filter_nodes(Block& block, Keep&& keep) {
  size_t kept = 0;
  for (Node& node : block.nodes) {
    if (!keep(node)) continue;
    if (&node != &block.nodes[kept]) block.nodes[kept] = std::move(node);
    ++kept;
  }
  block.nodes.resize(kept);
}

}  // namespace opscope::graph
