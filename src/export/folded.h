// A recording as folded stacks, which flame graph tools read: "outer;inner NANOSECONDS".
#pragma once

#include "export/timeline.h"
#include "io/output_file.h"

namespace opscope::exporter {

views::Report write_folded(const TimelineSource& source, io::OutputFile& out);

}  // namespace opscope::exporter
