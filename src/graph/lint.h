// Checks the invariants of a graph.
#pragma once

#include "graph/ir.h"

namespace opscope::graph {

/// Throws a GraphError that names the first broken invariant and its node:
/// - a value is defined once, under a name of its own, and used only later and in scope;
/// - a type has a stride for each size;
/// - a node's inputs have distinct names, and only tensors are viewed or written;
/// - each prim:: node has the inputs, outputs and blocks that it should, of fitting types;
/// - a fusion group is pure, and sees no value but its parameters.
void lint(const Graph& graph);

}  // namespace opscope::graph
