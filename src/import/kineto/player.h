// Streams an imported timeline past an observer, through the attribution that recordings get.
#pragma once

#include "import/kineto/timeline.h"
#include "io/progress.h"

namespace opscope::kineto {

/// Of all threads together. More are skipped, and counted.
inline constexpr size_t kMaxOpenSpans = 8192;

/// From begin_process to end_process. The timeline must be sealed.
void play(Timeline& timeline, BatchSink& sink, io::Progress& progress);

}  // namespace opscope::kineto
