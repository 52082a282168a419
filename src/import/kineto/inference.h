// What a Kineto trace implies but does not state: its forward and backward passes, and
// which thread ran each node's forward.
#pragma once

#include "import/kineto/steps.h"

namespace opscope::kineto {

/// Fills the kForward and kBackward lists of the steps' thread, unless Python stacks tell better.
void infer_passes(EventSorter& sorter, const NameClassifier& classifier,
                  const std::vector<InferredStep>& steps);

/// From SequenceNumber::forward_thread to EventTrack::index.
std::map<uint16_t, uint32_t> find_forward_threads(const EventSorter& sorter,
                                                  const NameClassifier& classifier);

}  // namespace opscope::kineto
