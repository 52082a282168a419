#include "export/track.h"

#include <fmt/format.h>

namespace opscope::exporter {

Track Track::of(const Event& event) {
  if (event.is_span()) return {Kind::kThread, event.thread};
  if (event.is_work()) return {Kind::kStream, event.device, event.stream};
  if (event.kind == EventKind::kMemory) return {Kind::kMemory, event.device};
  if (event.kind == EventKind::kCompile) return {Kind::kCompilations, event.thread};
  return {Kind::kSteps};
}

std::string Track::name(const Timeline& timeline) const {
  switch (kind) {
    case Kind::kSteps:
      return "steps";
    case Kind::kCompilations:
      return "compilations";
    case Kind::kThread:
      return timeline.thread_name(static_cast<uint32_t>(owner));
    case Kind::kStream:
      return fmt::format("device {} stream {}", owner, stream);
    case Kind::kStepTime:
      return "step time";
    case Kind::kMemory:
      break;
  }
  return "memory on " + device_name(static_cast<int32_t>(owner));
}

}  // namespace opscope::exporter
