// Fusion of elementwise chains.
#pragma once

#include "graph/ir.h"

namespace opscope::graph {

/// Moves connected elementwise nodes into a prim::FusionGroup, if they are float32 or float64, on
/// the CPU, and of one known, dense layout. Inputs may broadcast. The types of the group's
/// parameters are its guard. No node moves across a write, a guard or a conditional.
void fuse_elementwise(Graph& graph);

}  // namespace opscope::graph
