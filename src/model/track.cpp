#include "model/track.h"

#include <fmt/format.h>

#include "model/name_resolver.h"
#include "model/python_stacks.h"

namespace opscope {

Track Track::of(const Event& event) {
  if (event.is_span()) return {TrackType::kThread, event.thread};
  if (event.kind == EventKind::kSample) return {TrackType::kPython, event.thread};
  if (event.is_work()) return {TrackType::kStream, event.work.device, event.work.stream};
  if (event.kind == EventKind::kMemory) return {TrackType::kMemory, event.memory.device};
  if (event.kind == EventKind::kCompile) return {TrackType::kCompilations, event.thread};
  return {TrackType::kSteps, event.step_info.is_request ? event.thread : 0};
}

std::string Track::name(const Process& process) const {
  switch (type) {
    case TrackType::kSteps:
      return owner == 0 ? "steps"
                        : "steps of " + thread_name(process, static_cast<uint32_t>(owner));
    case TrackType::kCompilations:
      return "compilations";
    case TrackType::kPython:
      return "Python of " + python_thread_name(process, static_cast<uint32_t>(owner));
    case TrackType::kThread:
      return thread_name(process, static_cast<uint32_t>(owner));
    case TrackType::kStream:
      return fmt::format("device {} stream {}", owner, stream);
    case TrackType::kStepTime:
      return "step time";
    case TrackType::kMemory:
      break;
  }
  return "memory on " + device_name(static_cast<int32_t>(owner));
}

}  // namespace opscope
