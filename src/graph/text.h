// The text form of a graph, which parses back to the same graph, and its drawing.
//
//   graph "f"(%x : float32[2, 3]) {
//     %1 : float32[3, 2]{strides=[1, 3]} = aten::t(self=view %x) in "block.0" at "f.py:7"
//     return (%1)
//   }
#pragma once

#include <string>
#include <string_view>

#include "graph/ir.h"

namespace opscope::graph {

std::string to_text(const Type& type);
std::string to_text(const Graph& graph, const Operand& operand);
std::string to_text(const Graph& graph);

/// Graphviz's DOT. Nested blocks are clusters.
std::string to_dot(const Graph& graph);

/// Throws a GraphError that starts with "line N:".
Graph parse(std::string_view text);

/// Whether the name of a value may have this character.
bool is_name_character(char character);

// Words that the printer and the parser share, in the order of their enumerations.
inline constexpr std::string_view kKindWords[] = {"", "bool", "int", "float", "None", "Any"};
inline constexpr std::string_view kAccessWords[] = {"", "view", "write", "inplace"};
inline constexpr std::string_view kEffectWords[] = {"", "random", "opaque"};

}  // namespace opscope::graph
