// Which values may share memory. A graph's inputs are all taken to, since the caller decides.
#pragma once

#include <vector>

#include "graph/ir.h"

namespace opscope::graph {

class AliasDb {
 public:
  explicit AliasDb(const Graph& graph);

  /// The same for values that may share memory, and less than the count of values.
  [[nodiscard]] size_t group(ValueId value) const { return groups_[index_of(value)]; }
  /// Whether it may share memory with an input of the graph, or with what an opaque node keeps.
  [[nodiscard]] bool is_external(ValueId value) const { return has(value, kExternal); }
  /// Whether it may share memory with a result of the graph.
  [[nodiscard]] bool escapes(ValueId value) const { return has(value, kEscapes); }
  /// Whether any node may change it.
  [[nodiscard]] bool is_written(ValueId value) const { return has(value, kWritten); }

 private:
  enum Flag : uint8_t { kExternal = 1, kEscapes = 2, kWritten = 4 };

  [[nodiscard]] bool has(ValueId value, Flag flag) const {
    return (flags_[group(value)] & flag) != 0;
  }
  size_t find(size_t value);
  void unite(ValueId a, ValueId b);
  void add(const Node& node);

  std::vector<size_t> groups_;
  std::vector<uint8_t> flags_;
};

/// Calls `visit(ValueId)` for each value that the node may change. The schema of an opaque operator
/// is not trusted to say.
template <class Visit>
void for_each_written(const Node& node, Visit&& visit) {
  for (const Input& input : node.inputs) {
    if (writes(input.access) || node.effect == Effect::kOpaque) {
      for_each_value(input.operand, visit);
    }
  }
}

}  // namespace opscope::graph
