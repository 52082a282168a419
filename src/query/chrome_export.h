// Feeds traces to the Chrome JSON writer: a recording's events as they are attributed, and an
// imported trace's own as its file has them.
#pragma once

#include <filesystem>
#include <span>

#include "io/output_file.h"
#include "model/host_offsets.h"
#include "model/observer.h"
#include "views/table.h"

namespace opscope::query {

/// Reads the traces twice. The report has no table, only what holds for the traces as a whole.
views::Report write_chrome_json(std::span<const std::filesystem::path> traces, StepFilter steps,
                                io::OutputFile& out, const HostOffsets& hosts = {});

}  // namespace opscope::query
