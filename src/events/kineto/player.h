// Streams an imported timeline past an observer, through the attribution that recordings get.
#pragma once

#include "events/kineto/progress.h"
#include "events/kineto/timeline.h"

namespace opscope::events::kineto {

/// Of all threads together. More are skipped, and counted.
inline constexpr size_t kMaxOpenSpans = 8192;

/// From begin_process to end_process. The timeline must be sealed.
void play(Timeline& timeline, StepFilter filter, Observer& observer, Progress& progress);

}  // namespace opscope::events::kineto
