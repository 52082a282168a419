#include "events/native_source.h"

#include <algorithm>
#include <queue>

#include "events/attributor.h"
#include "events/native_definitions.h"
#include "events/step_tracker.h"
#include "trace/codec.h"
#include "trace/file_reader.h"

namespace opscope::events {
namespace {

using trace::ChunkEntry;
using trace::Kind;

/// Converts ticks to CLOCK_MONOTONIC, on which all processes of a machine agree, by the line
/// through the file's first and last clock pairs.
class TickConverter {
 public:
  explicit TickConverter(const trace::FileReader& file) : first_(file.opening().calibration) {
    trace::ClockPair last = file.opening().start;
    const auto consider = [&last](trace::ClockPair pair) {
      if (pair.ticks > last.ticks) last = pair;
    };
    for (const ChunkEntry& chunk : file.chunks()) consider(chunk.header.opened);
    consider(file.closing().stop);
    first_.monotonic_ns = std::clamp<int64_t>(first_.monotonic_ns, 0, kLongestNs * 16);
    const double rate =
        (static_cast<double>(last.monotonic_ns) - static_cast<double>(first_.monotonic_ns)) /
        static_cast<double>(last.ticks - first_.ticks);
    if (rate > 0 && rate < 1e3) ns_per_tick_ = rate;
  }

  [[nodiscard]] int64_t to_ns(uint64_t ticks) const {
    const auto elapsed = static_cast<double>(static_cast<int64_t>(ticks - first_.ticks));
    return first_.monotonic_ns +
           static_cast<int64_t>(std::clamp(elapsed * ns_per_tick_, 0.0, double{kLongestNs}));
  }

 private:
  static constexpr int64_t kLongestNs = int64_t{1} << 56U;  // Two years. Keeps sums in range.

  trace::ClockPair first_;
  double ns_per_tick_ = 1;
};

/// A position in one thread's chunks. Only the current chunk is in memory.
struct Cursor {
  std::span<const ChunkEntry> chunks;  // Those not yet loaded.
  uint32_t stream = 0;
  uint32_t next_index = 0;
  Attributor::Thread* thread = nullptr;
  std::vector<uint8_t> body;
  trace::RecordDecoder decoder;
  trace::Record record;
  bool has_record = false;  // If not, `ticks` is the start of the next chunk.
  bool after_gap = false;
  uint64_t ticks = 0;
};

uint64_t dropped_until_ticks(const trace::FileReader& file) {
  uint64_t ticks = 0;
  for (const ChunkEntry& chunk : file.chunks()) {
    ticks = std::max(ticks, chunk.header.dropped_until_ticks);
  }
  return ticks;
}

class NativeSource {
 public:
  NativeSource(trace::FileReader& file, Process& process, StepFilter filter, Observer& observer)
      : file_(file),
        process_(process),
        clock_(file),
        now_ns_(clock_.to_ns(file.opening().start.ticks)),
        attributor_(process, observer),
        steps_(process, attributor_, observer,
               {std::max(filter.first, file.opening().first_step),
                std::min(filter.end, file.opening().end_step)},
               now_ns_, now_ns_ + dropped_ns(),
               file.opening().first_step == 0 ? process.level : Level::kOff) {
    process.dropped_ns = dropped_ns();
  }

  void run() {
    merge_threads();
    if (file_.closing().ending != trace::Ending::kNone && file_.damage().missing_bytes == 0) {
      now_ns_ = std::max(now_ns_, clock_.to_ns(file_.closing().stop.ticks));
    }
    steps_.finish(now_ns_);
    attributor_.finish();
  }

 private:
  [[nodiscard]] int64_t dropped_ns() const {
    const uint64_t ticks = dropped_until_ticks(file_);
    return ticks == 0 ? 0 : std::max<int64_t>(0, clock_.to_ns(ticks) - now_ns_);
  }

  [[nodiscard]] std::vector<Cursor> make_cursors() const {
    std::vector<Cursor> cursors;
    for (std::span<const ChunkEntry> rest = file_.chunks(); !rest.empty();) {
      const uint32_t stream = rest.front().header.stream;
      size_t count = 1;
      while (count < rest.size() && rest[count].header.stream == stream) ++count;
      if (stream != trace::kDefinitionStream) {
        Cursor& cursor = cursors.emplace_back();
        cursor.chunks = rest.first(count);
        cursor.stream = stream;
        cursor.ticks = rest.front().header.opened.ticks;
      }
      rest = rest.subspan(count);
    }
    return cursors;
  }

  // A backward node may run on another thread than its forward did, so threads are read together.
  void merge_threads() {
    std::vector<Cursor> cursors = make_cursors();
    const auto later = [](const Cursor* a, const Cursor* b) { return a->ticks > b->ticks; };
    std::priority_queue<Cursor*, std::vector<Cursor*>, decltype(later)> waiting(later);
    for (Cursor& cursor : cursors) waiting.push(&cursor);
    while (!waiting.empty()) {
      Cursor& cursor = *waiting.top();
      waiting.pop();
      if (run_until(cursor, waiting.empty() ? UINT64_MAX : waiting.top()->ticks)) {
        waiting.push(&cursor);
      } else {
        cursor.body = std::vector<uint8_t>();
        attributor_.retire(*cursor.thread);
      }
    }
  }

  /// False once the thread has no more records.
  bool run_until(Cursor& cursor, uint64_t limit_ticks) {
    while (cursor.ticks <= limit_ticks) {
      now_ns_ = std::max(now_ns_, clock_.to_ns(cursor.ticks));
      steps_.advance(now_ns_);
      if (cursor.has_record) [[likely]] {
        apply(cursor);
      } else {
        load_chunk(cursor);
      }
      cursor.has_record = cursor.decoder.next(cursor.record);
      if (cursor.has_record) [[likely]] {
        cursor.ticks += cursor.record.lead;
        continue;
      }
      if (cursor.decoder.malformed()) {
        ++process_.lost["malformed_records"];
        cursor.next_index = UINT32_MAX;
      }
      if (cursor.chunks.empty()) return false;
      cursor.ticks = cursor.chunks.front().header.opened.ticks;
      // Before other threads move time on, which would be charged to this one's stale spans.
      if (cursor.chunks.front().header.index != cursor.next_index) {
        attributor_.skip_gap(*cursor.thread);
      }
    }
    return true;
  }

  void load_chunk(Cursor& cursor) {
    const ChunkEntry& chunk = cursor.chunks.front();
    cursor.chunks = cursor.chunks.subspan(1);
    if (cursor.thread == nullptr) {
      cursor.thread = &attributor_.add_thread(cursor.stream, chunk.header.os_thread);
    }
    cursor.decoder = {};
    if (!file_.load(chunk, cursor.body)) {
      attributor_.skip_gap(*cursor.thread);
      return;
    }
    cursor.decoder = trace::RecordDecoder(cursor.body);
    cursor.after_gap =
        chunk.header.index != std::exchange(cursor.next_index, chunk.header.index + 1);
    if (cursor.after_gap) steps_.resume(now_ns_, trace::Progress::unpack(chunk.header.progress));
  }

  NameIndex name(uint64_t id) {
    if (id != 0 && id < process_.names.size()) [[likely]] {
      return static_cast<NameIndex>(id);
    }
    ++process_.lost["unnamed_records"];
    return 0;
  }

  ModuleIndex module(uint64_t id) {
    if (id != 0 && id < process_.modules.size()) return static_cast<ModuleIndex>(id);
    ++process_.lost["unnamed_records"];
    return kNoModule;
  }

  /// False if `kind` is not one that nests.
  bool begin(Attributor::Thread& thread, Kind kind, std::span<const uint64_t> fields) {
    switch (kind) {
      case Kind::kOperator:
        attributor_.begin_operator(thread, now_ns_, name(fields[0]));
        return true;
      case Kind::kNode:
        attributor_.begin_node(
            thread, now_ns_, name(fields[0]),
            {fields[1], fields[2] == 0 ? std::nullopt : std::optional(fields[2] - 1), fields[3],
             (fields[4] & trace::kHasPreHooks) != 0, (fields[4] & trace::kHasPostHooks) != 0});
        return true;
      case Kind::kModule:
        attributor_.begin_module(thread, now_ns_, module(fields[0]),
                                 fields[1] == 0 ? 0 : name(fields[1]));
        return true;
      case Kind::kPhase:
        attributor_.begin_phase(thread, now_ns_, static_cast<Phase>(fields[0]));
        return true;
      default:
        return false;
    }
  }

  void apply(Cursor& cursor) {
    Attributor::Thread& thread = *cursor.thread;
    const std::span<const uint64_t> fields = cursor.record.fields;
    switch (cursor.record.kind) {
      case Kind::kEnd:
      case Kind::kEndBelow:
        attributor_.end(thread, now_ns_, fields[0]);
        break;
      case Kind::kScopeBegin:
        attributor_.begin_scope(thread, now_ns_, name(fields[0]), fields[1], fields[2] != 0);
        break;
      case Kind::kScopeEnd:
        attributor_.end_scope(thread, now_ns_, fields[0]);
        break;
      case Kind::kStep:
        steps_.mark(now_ns_, cursor.stream, trace::Progress::unpack(fields[0]), fields[1]);
        break;
      case Kind::kSequence:
        attributor_.note_sequence(thread, fields[0], fields[1]);
        break;
      case Kind::kStillOpen:
        if (cursor.after_gap && begin(thread, static_cast<Kind>(fields[0]), fields.subspan(1))) {
          attributor_.mark_restated(thread);
        }
        break;
      default:
        if (!begin(thread, cursor.record.kind, fields)) ++process_.lost["unknown_records"];
    }
  }

  trace::FileReader& file_;
  Process& process_;
  TickConverter clock_;
  int64_t now_ns_;  // Never goes back.
  Attributor attributor_;
  StepTracker steps_;
};

State state_of(const trace::FileReader& file) {
  if (file.is_live()) return State::kRunning;
  if (file.closing().ending == trace::Ending::kNone) return State::kAbrupt;
  return file.closing().ending == trace::Ending::kWriteError ? State::kWriteError : State::kStopped;
}

void count_damage(const trace::FileReader& file, Process& process) {
  const trace::Damage& damage = file.damage();
  const auto count = [&process](const char* counter, uint64_t amount) {
    if (amount != 0) process.lost[counter] += amount;
  };
  count("damaged_chunks", damage.damaged_chunks);
  count("cut_chunks", damage.cut_chunks);
  count("missing_bytes", damage.missing_bytes);
  count("damaged_headers", damage.damaged_closing ? 1 : 0);
  count(process.dropped_ns > 0 ? "dropped_chunks" : "missing_chunks", damage.absent_chunks);
  count("write_errors", process.state == State::kWriteError ? 1 : 0);
}

}  // namespace

void read_native(const std::filesystem::path& path, StepFilter filter, Observer& observer) {
  trace::FileReader file(path);
  Process process = read_definitions(file);
  process.file = path.string();
  process.state = state_of(file);
  process.error_number = file.closing().error_number;
  observer.begin_process(process);
  NativeSource(file, process, filter, observer).run();
  count_damage(file, process);
  observer.end_process(process);
}

}  // namespace opscope::events
