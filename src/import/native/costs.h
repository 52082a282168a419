// What recording each kind of event added, from a recording's definitions.
#pragma once

#include <map>
#include <vector>

#include "format/records.h"
#include "import/native/id_index.h"
#include "model/process.h"

namespace opscope::native {

/// By format::Cost. Zero for a kind that was not timed.
using TimedCosts = std::array<uint64_t, format::kCosts>;

/// Kinds that were not timed get the process's estimates.
EventCosts event_costs(const TimedCosts& timed_ns, const Process& process);

/// For a Process, from the thousandths that were recorded for names' ids.
std::vector<float> call_factors(const std::map<uint64_t, uint64_t>& thousandths,
                                const IdIndex& names);

}  // namespace opscope::native
