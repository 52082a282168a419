// A recording in Perfetto's protobuf format: track events, with flows and counters.
#pragma once

#include <memory>

#include "export/timeline_exporter.h"
#include "io/output_file.h"

namespace opscope::exporter {

std::unique_ptr<TimelineExporter> make_perfetto_exporter(io::OutputFile& out);

}  // namespace opscope::exporter
