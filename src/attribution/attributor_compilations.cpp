// The part of the Attributor that follows a compiler.
#include <algorithm>

#include "attribution/attributor.h"

namespace opscope::attribution {
namespace {

constexpr size_t kDeepestCompilePhase = 64;  // Reports nest them by recursion.

}  // namespace

// A compiler runs modules and operators on fake tensors, and those are not the program's calls.
bool Attributor::skip_for_compiler(Thread& thread) {
  if (thread.compiling_.empty()) return false;
  thread.nested_.push_back({++serial_, false, false});
  return true;
}

void Attributor::begin_compile_phase(Thread& thread, int64_t now_ns, NameIndex name) {
  if (!skip_for_compiler(thread)) {
    begin_phase(thread, now_ns, Phase::kCompile);
    // As a call with no row, it comes off the self time of the node or operator that it is in.
    push_call(thread, now_ns, SpanKind::kOperator, 0, serial_);
    thread.calls_.back().reported = false;
    thread.nested_.back().is_call = true;
    thread.compilation_ = {};
    thread.compilation_.function = process_.names[name];
    thread.compilation_.thread = thread.index_;
    thread.compilation_.step = step_;
  }
  thread.nested_.back().is_compile_phase = true;
  std::vector<CompilePhase>& phases = thread.compilation_.phases;
  const auto depth =
      static_cast<uint32_t>(std::min(thread.compiling_.size(), kDeepestCompilePhase));
  thread.compiling_.push_back(phases.size());
  phases.push_back({process_.names[name], depth, now_ns, now_ns});
}

void Attributor::end_compile_phase(Thread& thread, int64_t now_ns) {
  thread.compilation_.phases[thread.compiling_.back()].end_ns = now_ns;
  thread.compiling_.pop_back();
  if (thread.compiling_.empty() && reporting_) observer_.on_compilation(thread.compilation_);
}

void Attributor::note_compilation(Thread& thread, format::Note note, NameIndex text) {
  if (thread.compiling_.empty()) return;
  Compilation& open = thread.compilation_;
  if (note == format::Note::kFunction) open.function = process_.names[text];
  if (note == format::Note::kReason) open.reason = process_.names[text];
  if (note == format::Note::kError) open.error = process_.names[text];
  if (note == format::Note::kGraphBreak) open.graph_breaks.push_back(process_.names[text]);
}

}  // namespace opscope::attribution
