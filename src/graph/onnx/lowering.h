// Lowers a forward graph to ONNX's operators.
#pragma once

#include "graph/ir.h"

namespace opscope::graph {

inline constexpr int64_t kOnnxOpset = 18;

/// Afterwards each node is prim::Constant, prim::If or `onnx::Name(inputs=[...], attribute=...)`.
/// A guard becomes a node that makes the model fail where the guard would. Throws a GraphError
/// that names an unsupported operator and its source line.
void lower_to_onnx(Graph& graph);

}  // namespace opscope::graph
