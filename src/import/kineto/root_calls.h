// The runs of models in a Kineto trace that has Python stacks, and the kind of each.
#pragma once

#include "import/kineto/name_classifier.h"

namespace opscope::kineto {

struct InferredRootCall {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  size_t call_class = 0;
};

/// Of the thread that calls the most modules.
struct RootCalls {
  uint32_t thread = 0;
  std::vector<InferredRootCall> calls;
  std::vector<Event> classes;  // Each a kRootCall event without its times.
};

/// Adds their kinds to the process.
RootCalls find_root_calls(EventSorter& sorter, const NameClassifier& classifier);

}  // namespace opscope::kineto
