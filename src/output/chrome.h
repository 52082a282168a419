// Traces as a timeline in Chrome's JSON format, which Perfetto and HolisticTraceAnalysis open, and
// which opscope reads back with equal figures.
#pragma once

#include <filesystem>
#include <span>

#include "events/model.h"
#include "output/file.h"
#include "views/table.h"

namespace opscope::output {

/// Reads the traces twice. The report has no table, only what holds for the traces as a whole.
views::Report write_chrome_json(std::span<const std::filesystem::path> traces,
                                events::StepFilter steps, OutputFile& out);

}  // namespace opscope::output
