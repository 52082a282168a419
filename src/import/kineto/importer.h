// Streams the events of a trace in Kineto's or Chrome's JSON. Several threads may each read one.
#pragma once

#include <filesystem>

#include "import/kineto/json_reader.h"
#include "model/observer.h"

namespace opscope::kineto {

/// Most files are one process. Throws io::ReadError if it is no timeline or passes a limit.
void read_json(const std::filesystem::path& path, BatchSink& sink, const JsonOptions& options = {});

/// Throws what read_json would throw before the first event, and reads little further.
void check_json(const std::filesystem::path& path);

}  // namespace opscope::kineto
