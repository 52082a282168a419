// Combines traces of one function. A trace is a graph without nested blocks.
#pragma once

#include <optional>
#include <span>

#include "graph/ir.h"

namespace opscope::graph {

/// Joins traces that agree up to a guard on a bool which they saw both ways. That guard becomes a
/// prim::If, whose branches hold the rest of each trace.
///
/// Each trace's inputs must start with those of the traces before it. The results are padded with
/// None to the same count, and with `numbered` the last says which trace was followed. Gives
/// nothing if the traces part ways anywhere else.
std::optional<Graph> join_paths(std::span<const Graph* const> traces, bool numbered);

/// For display: makes unknown whatever differs between the types of `trace`, which `shown` was
/// compiled from, and those of `others`. Of one that runs other operators, only the inputs count.
void generalize_types(Graph& shown, const Graph& trace, std::span<const Graph* const> others);

}  // namespace opscope::graph
