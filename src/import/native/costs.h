// What recording each kind of event added, from a recording's definitions.
#pragma once

#include "format/records.h"
#include "model/process.h"

namespace opscope::native {

/// By format::Cost. Zero for a kind that was not timed.
using TimedCosts = std::array<uint64_t, format::kCosts>;

/// Kinds that were not timed get the process's estimates.
EventCosts event_costs(const TimedCosts& timed_ns, const Process& process);

}  // namespace opscope::native
