// Turns the sorted events of an imported trace into the begins and ends that the attributor takes.
#pragma once

#include "import/kineto/event_sorter.h"
#include "io/progress.h"
#include "model/observer.h"

namespace opscope::kineto {

/// Of all threads together. More are skipped, and counted.
inline constexpr size_t kMaxOpenSpans = 8192;

/// From begin_process to end_process. The events must have been sorted.
void emit_events(EventSorter& sorter, BatchSink& sink, io::Progress& progress);

}  // namespace opscope::kineto
