// Common-subexpression elimination.
#pragma once

#include "graph/ir.h"

namespace opscope::graph {

/// Replaces a pure node by an earlier one that computes the same, unless an input was written in
/// between, either's output is ever written, or the caller would get one tensor in place of two.
void eliminate_common_subexpressions(Graph& graph);

}  // namespace opscope::graph
