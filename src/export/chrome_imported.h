// Copies a JSON trace's own events into an export, repaired, with all that opscope has no use for.
#pragma once

#include <span>

#include "export/chrome_document.h"

namespace opscope::exporter {

/// Of one file's `processes`, those that are imported. With `is_cut`, only their steps' events.
void copy_imported(std::span<const ChromeProcess> processes, bool is_cut, ChromeDocument& document);

}  // namespace opscope::exporter
