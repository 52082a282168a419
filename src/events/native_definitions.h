// Reads the definition stream of a trace file: names, modules and the facts about its process.
#pragma once

#include "events/model.h"
#include "trace/file_reader.h"

namespace opscope::events {

/// Every index inside the result is in range, whatever the file held.
Process read_definitions(trace::FileReader& file);

}  // namespace opscope::events
