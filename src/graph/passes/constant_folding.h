// Constant folding.
#pragma once

#include <functional>
#include <span>

#include "graph/ir.h"

namespace opscope::graph {

/// Computes a node whose values are all constants, given the id of each in the order of their use.
/// Gives, for each output, the id of a new constant if it is a tensor, and else the literal itself.
using Evaluator = std::function<std::vector<Operand>(const Node&, std::span<const int64_t> ids)>;

/// Replaces pure nodes that depend on no input by prim::Constant, and drops the guards that then
/// always hold. A tensor that is written, returned or large is still made anew in each run.
void fold_constants(Graph& graph, const Evaluator& evaluate);

}  // namespace opscope::graph
