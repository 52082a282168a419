// Traces backward by calling the autograd nodes of a traced forward, in the engine's order. The
// engine itself would run hooks, free saved tensors and go on past the function's inputs.
#pragma once

#include "replay/derivative.h"
#include "replay/tracer.h"

namespace opscope::replay {

/// `input_edges` are the gradient edges that the externals had before the call. The outputs that
/// have seeds in `derivative` get their stages, and what those save is added to the results of the
/// tracer's graph. Throws Refusal.
void trace_backward(Tracer& tracer, const std::vector<torch::autograd::Edge>& input_edges,
                    const Tensors& outputs, Derivative& derivative);

}  // namespace opscope::replay
