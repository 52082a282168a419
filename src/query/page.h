// Reads a recording for its HTML report.
#pragma once

#include "io/output_file.h"
#include "query/report.h"
#include "views/table.h"

namespace opscope::query {

/// Reads the recording twice: for every view, and then for the timelines of the steps that stood
/// out. Returns the summary.
views::Report write_page(Traces traces, const ReportOptions& options, io::OutputFile& out);

}  // namespace opscope::query
