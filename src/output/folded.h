// A recording as folded stacks, which flame graph tools read: "outer;inner NANOSECONDS".
#pragma once

#include "output/file.h"
#include "output/timeline.h"

namespace opscope::output {

views::Report write_folded(const TimelineSource& source, OutputFile& out);

}  // namespace opscope::output
