// Reads a recording for its HTML report.
#pragma once

#include "export/timeline.h"
#include "io/output_file.h"
#include "views/table.h"

namespace opscope::query {

/// Reads the recording twice: for every view, and then for the timelines of the steps that stood
/// out. Returns the summary.
views::Report write_page(const exporter::TimelineSource& source, io::OutputFile& out);

}  // namespace opscope::query
