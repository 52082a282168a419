// Dead-code elimination.
#pragma once

#include "graph/ir.h"

namespace opscope::graph {

/// Removes the nodes that nothing can observe. Random draws, guards, opaque operators and writes to
/// the graph's inputs always stay.
void eliminate_dead_code(Graph& graph);

}  // namespace opscope::graph
