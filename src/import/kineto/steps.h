// The steps of a Kineto trace: the profiler's own, or else those that a recording would have.
#pragma once

#include "import/kineto/root_calls.h"

namespace opscope::kineto {

struct InferredStep {
  uint64_t number = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint32_t thread = 0;
  bool complete = false;
};

/// They cover the whole timeline without gaps. What lies before, between and after the steps is
/// not complete, and has the number of the step before it, or the next number at the end. Tells the
/// process if the profiler marked them.
std::vector<InferredStep> find_steps(EventSorter& sorter, const NameClassifier& classifier,
                                     const RootCalls& root_calls);

}  // namespace opscope::kineto
