// What recording each kind of event added, from a recording's definitions.
#pragma once

#include "format/records.h"
#include "import/native/tick_converter.h"
#include "model/process.h"

namespace opscope::native {

/// By format::Cost. Zero for a kind that was not timed.
using CostTicks = std::array<uint64_t, format::kCosts>;

/// Kinds that were not timed get the process's estimates.
EventCosts event_costs(const CostTicks& ticks, TickConverter clock, uint64_t start_ticks,
                       const Process& process);

}  // namespace opscope::native
