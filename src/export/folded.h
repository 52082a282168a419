// A recording as folded stacks, which flame graph tools read: "outer;inner NANOSECONDS".
#pragma once

#include <memory>

#include "export/timeline_exporter.h"
#include "io/output_file.h"

namespace opscope::exporter {

std::unique_ptr<TimelineExporter> make_folded_exporter(io::OutputFile& out);

}  // namespace opscope::exporter
