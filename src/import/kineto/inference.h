// What a Kineto trace implies but does not state: its steps, its forward and backward passes, and
// which thread ran each node's forward.
#pragma once

#include "import/kineto/meanings.h"

namespace opscope::kineto {

/// They cover the whole timeline without gaps. What lies before, between and after the steps is
/// not complete, and has the number of the step before it, or the next number at the end.
std::vector<Event> find_steps(const Timeline& timeline, const Meanings& meanings);

/// Fills the kForward and kBackward lanes of the steps' thread, unless Python stacks tell better.
void infer_passes(Timeline& timeline, const Meanings& meanings, const std::vector<Event>& steps);

/// From Sequence::forward_thread to Track::index.
std::map<uint16_t, uint32_t> find_forward_threads(const Timeline& timeline,
                                                  const Meanings& meanings);

}  // namespace opscope::kineto
