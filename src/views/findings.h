// Reads the other views' reports for what the user should do first.
#pragma once

#include "views/view.h"

namespace opscope::views {

struct Evidence {
  Report modules;
  Report ops;
  Report slow_steps;
  Report compiles;
  Report memory;
  Report stalls;
  Report ranks;
};

/// At most five, the most time at stake first. `whole` is the report that they are for.
Table make_findings(const Evidence& evidence, const Totals& totals, const Report& whole);

}  // namespace opscope::views
