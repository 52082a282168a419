#include "import/native/source.h"

#include <algorithm>
#include <queue>

#include "attribution/attributor.h"
#include "attribution/heap.h"
#include "attribution/launches.h"
#include "attribution/step_tracker.h"
#include "format/codec.h"
#include "format/file_reader.h"
#include "import/native/arguments.h"
#include "import/native/definitions.h"
#include "import/native/devices.h"
#include "import/native/tick_converter.h"

namespace opscope::native {
namespace {

using format::ChunkEntry;
using format::Kind;

struct KnownCall {
  NameIndex name = 0;
  NameIndex source = 0;
  std::shared_ptr<const Signature> signature = {};
};

/// A position in one thread's chunks. Only the current chunk is in memory.
struct Cursor {
  std::span<const ChunkEntry> chunks;  // Those not yet loaded.
  uint32_t stream = 0;
  uint32_t next_index = 0;
  attribution::Attributor::Thread* thread = nullptr;
  std::vector<uint8_t> body;
  format::RecordDecoder decoder;
  format::Record record;
  std::string_view text;
  std::unordered_map<uint64_t, KnownCall> calls;  // By slot.
  uint64_t os_thread = 0;
  bool has_record = false;  // If not, `ticks` is the start of the next chunk.
  bool after_gap = false;
  uint64_t ticks = 0;
};

uint64_t dropped_until_ticks(const format::FileReader& file) {
  uint64_t ticks = 0;
  for (const ChunkEntry& chunk : file.chunks()) {
    ticks = std::max(ticks, chunk.header.dropped_until_ticks);
  }
  return ticks;
}

class NativeSource {
 public:
  NativeSource(format::FileReader& file, NativeDefinitions& definitions, StepFilter filter,
               Observer& observer)
      : file_(file),
        definitions_(definitions),
        process_(definitions.process),
        clock_(file),
        now_ns_(clock_.to_ns(file.opening().start.ticks)),
        attributor_(process_, observer),
        steps_(process_, attributor_, observer,
               {std::max(filter.first, file.opening().first_step),
                std::min(filter.end, file.opening().end_step)},
               now_ns_, now_ns_ + dropped_ns(),
               file.opening().first_step == 0 ? process_.level : Level::kOff),
        heap_(process_, attributor_, observer),
        launches_(process_, attributor_, observer),
        devices_(file, process_) {
    process_.dropped_ns = dropped_ns();
  }

  void run() {
    merge_threads();
    if (file_.closing().ending != format::Ending::kNone && file_.damage().missing_bytes == 0) {
      now_ns_ = std::max(now_ns_, clock_.to_ns(file_.closing().stop.ticks));
    }
    apply_device_records(UINT64_MAX - 1);
    launches_.finish();
    steps_.finish(now_ns_);
    attributor_.finish(now_ns_);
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
      if (stream != format::kDefinitionStream && !is_device_chunk(rest.front())) {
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
        cursor.calls = {};
        if (threads_[cursor.os_thread] == cursor.thread) threads_.erase(cursor.os_thread);
        attributor_.retire(*cursor.thread);
      }
    }
  }

  /// False once the thread has no more records.
  bool run_until(Cursor& cursor, uint64_t limit_ticks) {
    while (cursor.ticks <= limit_ticks) {
      if (devices_.next_ticks() < cursor.ticks) [[unlikely]] {
        apply_device_records(cursor.ticks - 1);
      }
      now_ns_ = std::max(now_ns_, clock_.to_ns(cursor.ticks));
      steps_.advance(now_ns_);
      if (cursor.has_record) [[likely]] {
        apply(cursor);
      } else {
        load_chunk(cursor);
      }
      cursor.has_record = cursor.decoder.next(cursor.record);
      if (cursor.has_record && cursor.record.kind < format::kFirstKindWithText) [[likely]] {
        cursor.ticks += cursor.record.lead;
        continue;
      }
      cursor.has_record =
          cursor.has_record && cursor.decoder.take_text(cursor.record.lead, cursor.text);
      if (cursor.has_record) continue;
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
      cursor.os_thread = chunk.header.os_thread;
      threads_[cursor.os_thread] = cursor.thread;
    }
    cursor.calls.clear();
    cursor.decoder = {};
    if (!file_.load(chunk, cursor.body)) {
      attributor_.skip_gap(*cursor.thread);
      return;
    }
    cursor.decoder = format::RecordDecoder(cursor.body);
    cursor.after_gap =
        chunk.header.index != std::exchange(cursor.next_index, chunk.header.index + 1);
    if (cursor.after_gap) steps_.resume(now_ns_, format::Progress::unpack(chunk.header.progress));
  }

  uint32_t index_in(const IdIndex& ids, uint64_t id) {
    const uint32_t index = ids.find(id);
    if (index == 0) [[unlikely]] {
      ++process_.lost["unnamed_records"];
    }
    return index;
  }

  NameIndex name(uint64_t id) { return index_in(definitions_.names, id); }
  ModuleIndex module(uint64_t id) { return index_in(definitions_.modules, id); }
  NameIndex optional_name(uint64_t id) { return id == 0 ? 0 : name(id); }

  static int32_t device(uint64_t field) { return static_cast<int32_t>(field % 1024) - 1; }

  /// False if `kind` is not one that nests.
  bool begin(attribution::Attributor::Thread& thread, Kind kind, std::span<const uint64_t> fields) {
    switch (kind) {
      case Kind::kOperator:
        attributor_.begin_operator(thread, now_ns_, name(fields[0]));
        return true;
      case Kind::kNode:
        attributor_.begin_node(
            thread, now_ns_, name(fields[0]),
            {fields[1], fields[2] == 0 ? std::nullopt : std::optional(fields[2] - 1), fields[3],
             (fields[4] & format::kHasPreHooks) != 0, (fields[4] & format::kHasPostHooks) != 0});
        return true;
      case Kind::kModule:
        attributor_.begin_module(thread, now_ns_, module(fields[0]), optional_name(fields[1]));
        return true;
      case Kind::kPhase:
        if (static_cast<Phase>(fields[0]) == Phase::kCompile) {
          attributor_.begin_compile_phase(thread, now_ns_, optional_name(fields[1]));
        } else {
          attributor_.begin_phase(thread, now_ns_, static_cast<Phase>(fields[0]));
        }
        return true;
      default:
        return false;
    }
  }

  void apply(Cursor& cursor) {
    attribution::Attributor::Thread& thread = *cursor.thread;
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
        steps_.mark(now_ns_, cursor.stream, format::Progress::unpack(fields[0]), fields[1],
                    static_cast<int64_t>(fields[2] % INT64_MAX));
        break;
      case Kind::kSequence:
        attributor_.note_sequence(thread, fields[0], fields[1]);
        break;
      case Kind::kSignature: {
        const NameIndex parameters = optional_name(fields[2]);
        cursor.calls[fields[0]] = {
            name(fields[1]), optional_name(fields[3]),
            std::make_shared<Signature>(Signature{
                ++signatures_,
                decode_arguments(cursor.text, parameters == 0 ? "" : process_.names[parameters])})};
        break;
      }
      case Kind::kCall: {
        const KnownCall& call = cursor.calls[fields[0]];
        if (!call.signature) ++process_.lost["unnamed_records"];
        attributor_.begin_operator(thread, now_ns_, call.name);
        attributor_.describe(thread, call.source, call.signature);
        break;
      }
      case Kind::kInputs:
        if (cursor.text != inputs_.first)
          inputs_ = {std::string(cursor.text), decode_input_shapes(cursor.text)};
        attributor_.note_inputs(thread, inputs_.second);
        break;
      case Kind::kNote:
        attributor_.note_compilation(thread, static_cast<format::Note>(fields[0]), name(fields[1]));
        break;
      case Kind::kAllocate:
        if (fields[3] != 0) {
          heap_.adopt(now_ns_, device(fields[2]), fields[0], static_cast<int64_t>(fields[1]));
        } else {
          heap_.allocate(thread, now_ns_, device(fields[2]), fields[0],
                         static_cast<int64_t>(fields[1]));
        }
        break;
      case Kind::kFree:
        heap_.release(now_ns_, device(fields[1]), fields[0], 0);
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

  /// A thread that has no records of its own, such as NCCL's, is in no module.
  const attribution::Attributor::Thread& launching_thread(uint64_t os_thread) {
    attribution::Attributor::Thread*& thread = threads_[os_thread];
    if (thread == nullptr) thread = &attributor_.add_thread(--last_unseen_thread_, os_thread);
    return *thread;
  }

  void apply_device_records(uint64_t until_ticks) {
    while (devices_.next_ticks() <= until_ticks) {
      const format::Record record = devices_.take();
      const std::span<const uint64_t> fields = record.fields;
      const int64_t start_ns = clock_.to_ns(record.lead);
      const int64_t end_ns = std::max(start_ns, clock_.to_ns(record.lead + fields[1]));
      if (record.kind == Kind::kRuntimeCall) {
        launches_.call(launching_thread(fields[3]), name(fields[0]), fields[2], start_ns, end_ns);
      } else if (record.kind == Kind::kDeviceWork) {
        launches_.start({static_cast<WorkKind>(fields[3] % 3), name(fields[0]),
                         static_cast<uint32_t>(fields[4]), fields[5], fields[2], fields[6],
                         start_ns, end_ns});
      } else {
        ++process_.lost["unknown_records"];
      }
    }
  }

  format::FileReader& file_;
  const NativeDefinitions& definitions_;
  Process& process_;
  TickConverter clock_;
  int64_t now_ns_;  // Never goes back.
  attribution::Attributor attributor_;
  attribution::StepTracker steps_;
  attribution::Heap heap_;
  attribution::Launches launches_;
  DeviceRecords devices_;
  std::unordered_map<uint64_t, attribution::Attributor::Thread*> threads_;  // By the system's id.
  uint32_t last_unseen_thread_ = INT32_MAX;
  uint64_t signatures_ = 0;
  std::pair<std::string, std::string> inputs_;  // The latest, as stored and as read.
};

State state_of(const format::FileReader& file) {
  if (file.is_live()) return State::kRunning;
  if (file.closing().ending == format::Ending::kNone) return State::kAbrupt;
  return file.closing().ending == format::Ending::kWriteError ? State::kWriteError
                                                              : State::kStopped;
}

void count_damage(const format::FileReader& file, Process& process) {
  const format::Damage& damage = file.damage();
  const auto count = [&process](const char* counter, uint64_t amount) {
    if (amount != 0) process.lost[counter] += amount;
  };
  count("damaged_chunks", damage.damaged_chunks);
  count("cut_chunks", damage.cut_chunks);
  count("missing_bytes", damage.missing_bytes);
  count("damaged_headers", damage.damaged_closing ? 1 : 0);
  count(process.dropped_ns > 0 ? "dropped_chunks" : "missing_chunks", damage.absent_chunks);
  count("dropped_workers", file.workers().dropped_files);
  count("write_errors", process.state == State::kWriteError ? 1 : 0);
}

}  // namespace

void read_native(const std::filesystem::path& path, StepFilter filter, Observer& observer) {
  format::FileReader file(path);
  NativeDefinitions definitions = read_definitions(file);
  Process& process = definitions.process;
  process.file = path.string();
  process.state = state_of(file);
  process.error_number = file.closing().error_number;
  observer.begin_process(process);
  NativeSource(file, definitions, filter, observer).run();
  count_damage(file, process);
  observer.end_process(process);
}

}  // namespace opscope::native
