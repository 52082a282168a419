// What a Kineto trace implies but does not state: its steps, its forward and backward passes, and
// which thread ran each node's forward.
#pragma once

#include "import/kineto/name_classifier.h"

namespace opscope::kineto {

struct InferredStep {
  uint64_t number = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint32_t thread = 0;
  bool complete = false;
};

/// They cover the whole timeline without gaps. What lies before, between and after the steps is
/// not complete, and has the number of the step before it, or the next number at the end.
std::vector<InferredStep> find_steps(const EventSorter& sorter, const NameClassifier& classifier);

/// Fills the kForward and kBackward lists of the steps' thread, unless Python stacks tell better.
void infer_passes(EventSorter& sorter, const NameClassifier& classifier,
                  const std::vector<InferredStep>& steps);

/// From SequenceNumber::forward_thread to EventTrack::index.
std::map<uint16_t, uint32_t> find_forward_threads(const EventSorter& sorter,
                                                  const NameClassifier& classifier);

}  // namespace opscope::kineto
