// Traces backward by calling the autograd nodes of a traced forward, in the engine's order.
#pragma once

#include "replay/backward_order.h"
#include "replay/derivative.h"
#include "replay/tracer.h"

namespace opscope::replay {

/// `input_edges` are the gradient edges that the externals had before the call. The outputs that
/// have targets in `derivative` get their stages, and what those save is added to the results of
/// the tracer's graph. Throws FallbackReason.
void trace_backward(Tracer& tracer, const Edges& input_edges, const Tensors& outputs,
                    Derivative& derivative);

}  // namespace opscope::replay
