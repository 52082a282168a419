// A recording in Perfetto's protobuf format: track events, with flows and counters.
#pragma once

#include "export/timeline.h"
#include "io/output_file.h"

namespace opscope::exporter {

views::Report write_perfetto(const TimelineSource& source, io::OutputFile& out);

}  // namespace opscope::exporter
