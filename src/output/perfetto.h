// A recording in Perfetto's protobuf format: track events, with flows and counters.
#pragma once

#include "output/file.h"
#include "output/timeline.h"

namespace opscope::output {

views::Report write_perfetto(const TimelineSource& source, OutputFile& out);

}  // namespace opscope::output
