// Streams the events of one opscope trace file.
#pragma once

#include <filesystem>

#include "model/model.h"

namespace opscope::native {

/// Throws format::ReadError, before any event, if nothing in the file can be read.
void read_native(const std::filesystem::path& path, StepFilter filter, Observer& observer);

}  // namespace opscope::native
