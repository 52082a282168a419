// Traces as a timeline in Chrome's JSON format, which Perfetto and HolisticTraceAnalysis open, and
// which opscope reads back with equal figures.
#pragma once

#include <filesystem>
#include <span>

#include "io/output_file.h"
#include "model/observer.h"
#include "views/table.h"

namespace opscope::exporter {

/// Reads the traces twice. The report has no table, only what holds for the traces as a whole.
views::Report write_chrome_json(std::span<const std::filesystem::path> traces, StepFilter steps,
                                io::OutputFile& out);

}  // namespace opscope::exporter
