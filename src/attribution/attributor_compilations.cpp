// The part of the Attributor that follows a compiler.
#include <algorithm>

#include "attribution/attributor.h"

namespace opscope::attribution {
namespace {

constexpr size_t kDeepestCompilePhase = 64;  // Reports nest them by recursion.

}  // namespace

// The outermost phase is one compilation.
void Attributor::begin_compile_phase(Thread& thread, const Event& event) {
  if (thread.compiling.empty()) {
    Event whole = event;
    whole.kind = EventKind::kPhase;
    whole.id = static_cast<uint32_t>(Phase::kCompile);
    begin_phase(thread, whole, Phase::kCompile);
    // As a call with no row, it comes off the self time of the node or operator that it is in.
    push_call(thread, {.thread = thread.index, .start_ns = event.start_ns}, serial_).reported =
        false;
    thread.stack.back().is_call = true;
    thread.compile_phases.clear();
    thread.graph_breaks.clear();
  }
  thread.stack.back().is_compile_phase = true;
  const auto depth = static_cast<uint32_t>(std::min(thread.compiling.size(), kDeepestCompilePhase));
  thread.compiling.push_back(thread.compile_phases.size());
  Event& phase = thread.compile_phases.emplace_back(event);
  phase.activity = Activity::kCompile;
  phase.end_ns = phase.start_ns;
  phase.step = depth == 0 ? step_ : thread.compile_phases.front().step;
  phase.compile = {depth, depth == 0 ? event.id : 0};
}

void Attributor::end_compile_phase(Thread& thread, int64_t now_ns) {
  thread.compile_phases[thread.compiling.back()].end_ns = now_ns;
  thread.compiling.pop_back();
  if (!thread.compiling.empty() || !reporting_) return;
  std::ranges::copy(thread.compile_phases, std::back_inserter(out_->events));
  std::ranges::copy(thread.graph_breaks, std::back_inserter(out_->events));
}

void Attributor::note_compilation(Thread& thread, const Event& event) {
  if (thread.compiling.empty()) return;
  Event& whole = thread.compile_phases.front();
  if (event.kind == EventKind::kCompileFunction) whole.compile.function = event.id;
  if (event.kind == EventKind::kCompileReason) whole.compile.reason = event.id;
  if (event.kind == EventKind::kCompileError) whole.compile.error = event.id;
  if (event.kind == EventKind::kGraphBreak)
    thread.graph_breaks.emplace_back(event).step = whole.step;
}

}  // namespace opscope::attribution
