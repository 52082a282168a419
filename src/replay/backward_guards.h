// Backward cannot fall back to eager, and so its guards move to the end of forward.
#pragma once

#include "replay/tracer.h"

namespace opscope::replay {

/// Moves the guards among `nodes` to `forward`, with a copy of what they test. Only those on a
/// custom operator's results stay, to raise an error. Throws FallbackReason.
void hoist_guards(std::vector<graph::Node>& nodes, const Tracer& tracer,
                  std::vector<graph::Node>& forward);

}  // namespace opscope::replay
