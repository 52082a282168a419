// Where several threads end steps, each step is a request with its own start. A record says that a
// request has ended and which number it has, so they are listed before the events are read.
#pragma once

#include <vector>

#include "import/native/recording.h"

namespace opscope::native {

struct Request {
  uint64_t start_ticks = 0;
  uint64_t step = 0;
  uint32_t thread = 0;
};

/// The last to start comes first. Empty unless the process has concurrent steps.
std::vector<Request> list_requests(const Recording& recording);

}  // namespace opscope::native
