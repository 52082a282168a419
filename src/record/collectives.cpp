#include "record/collectives.h"

#include "record/thread_state.h"

namespace opscope::record {
namespace {

using format::CollectiveOutcome;

CollectiveOutcome outcome_of(Text error) {
  const std::string_view text(error.data, error.size);
  if (text.empty()) return CollectiveOutcome::kFinished;
  return text.find("imed out") != text.npos ? CollectiveOutcome::kTimedOut
                                            : CollectiveOutcome::kFailed;
}

/// Into the stream that a budget keeps for every step.
template <class Record>
void write_with_steps(format::Level level, const Record& record) {
  if (!Recorder::is_active()) return;
  at_level(level, [&](ThreadState&, ThreadWriter& writer) { writer.for_steps().write(record); });
}

}  // namespace

uint64_t begin_collective(const CollectiveCall& call) noexcept {
  static std::atomic<uint64_t> last_key = 0;
  if (!Recorder::is_active()) return 0;
  uint64_t key = 0;
  at_level(format::Level::kSteps, [&](ThreadState& state, ThreadWriter& writer) {
    const auto name = [&state](Text text) { return state.name_id({text.data, text.size}); };
    if (key == 0) key = ++last_key;
    writer.for_steps().write(format::CollectiveRecord{key, name(call.name), name(call.group),
                                                      call.sequence, call.bytes, name(call.dtype),
                                                      call.peer_and_flags});
  });
  return key;
}

// It may end after the window of steps has closed.
void end_collective(uint64_t key, Text error) noexcept {
  write_with_steps(format::Level::kOff, format::CollectiveEndRecord{key, outcome_of(error), 0});
}

void collective_issued(uint64_t key, const void* work) noexcept {
  write_with_steps(format::Level::kOff,
                   format::CollectiveEndRecord{key, CollectiveOutcome::kIssued,
                                               reinterpret_cast<uintptr_t>(work)});
}

void begin_wait(const void* work) noexcept {
  write_with_steps(format::Level::kSteps,
                   format::CollectiveWaitRecord{reinterpret_cast<uintptr_t>(work), 0});
}

void end_wait(const void* work, Text error) noexcept {
  write_with_steps(format::Level::kSteps,
                   format::CollectiveWaitRecord{reinterpret_cast<uintptr_t>(work),
                                                static_cast<uint64_t>(outcome_of(error)) + 1});
}

}  // namespace opscope::record
