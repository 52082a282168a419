// Tells a step that the machine held up from one that the program made slow.
#pragma once

#include <cstdint>

namespace opscope::record {

/// How long the calling thread was ready to run, and did not, since its last call. Zero if the
/// count is to start `fresh`.
int64_t take_preempted_ns(bool fresh);

}  // namespace opscope::record
