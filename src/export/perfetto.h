// A recording in Perfetto's protobuf format: track events, with flows and counters.
#pragma once

#include <memory>

#include "export/timeline_exporter.h"
#include "io/output_file.h"
#include "model/host_offsets.h"

namespace opscope::exporter {

std::unique_ptr<TimelineExporter> make_perfetto_exporter(io::OutputFile& out, HostOffsets hosts);

}  // namespace opscope::exporter
