// Turns the records of a recording's threads and devices into events, in the order of their times.
#pragma once

#include <queue>
#include <unordered_map>

#include "import/native/collectives.h"
#include "import/native/recording.h"
#include "import/native/requests.h"
#include "import/native/sample_decoder.h"
#include "import/native/step_tracker.h"
#include "model/observer.h"

namespace opscope::native {

class alignas(64) EventReader {
 public:
  /// Each thread starts with the chunk that it was writing at `start_ticks`.
  EventReader(const Recording& recording, uint64_t start_ticks);

  /// Replaces the batch. False if it is the last. Throws io::ReadError if the system cannot read.
  bool read(Batch& batch);
  /// Whether a thread started in a chunk that does not list all its open spans.
  [[nodiscard]] bool needs_earlier_chunks() const { return needs_earlier_chunks_; }
  [[nodiscard]] int64_t now_ns() const { return now_ns_; }
  /// Tells the process of the Python threads so far.
  void finish(Process& process) const { samples_.finish(process); }

 private:
  struct KnownCall {
    NameIndex name = 0;
    NameIndex source = 0;
    std::shared_ptr<const Signature> signature = {};
  };

  /// A position in one thread's chunks. Only the current chunk is in memory.
  struct Cursor {
    std::span<const format::ChunkEntry> chunks;  // Those not yet loaded.
    uint32_t thread = 0;
    bool has_steps = false;   // It is a thread's second stream, which a budget adds.
    bool has_detail = false;  // It is the first of those two.
    /// For the open spans, from the outermost that was skipped on: whether each was.
    std::vector<bool> skipped;
    uint32_t next_index = 0;
    uint64_t os_thread = 0;  // Zero until a chunk has been loaded.
    std::vector<uint8_t> body;
    format::RecordDecoder decoder;
    format::DecodedRecord record;
    std::unordered_map<uint64_t, KnownCall> calls;  // By slot.
    bool has_record = false;  // If not, `ticks` is the start of the next chunk.
    bool after_gap = false;
    size_t still_open = 0;
    uint64_t ticks = 0;
  };

  struct IsLater {
    bool operator()(const Cursor* a, const Cursor* b) const {
      return std::tuple(a->ticks, a->thread, a->has_steps) >
             std::tuple(b->ticks, b->thread, b->has_steps);
    }
  };

  void fill();
  bool read_until(Cursor& cursor, uint64_t limit_ticks);
  void read_usual_records(Cursor& cursor, uint64_t limit_ticks);
  /// Of a thread's two streams, one is read in each step.
  [[nodiscard]] bool is_skipping(const Cursor& cursor) const {
    return steps_.has_detail() ? cursor.has_steps : cursor.has_detail;
  }
  bool skip_record(Cursor& cursor);
  bool skip_unwanted_chunks(Cursor& cursor);
  void load_chunk(Cursor& cursor);
  void keep(std::shared_ptr<const Signature>&& signature);
  void forget_calls(Cursor& cursor);
  void add_record(Cursor& cursor);
  void add_other_record(Cursor& cursor);
  Event& add_begin(uint32_t thread, const format::DecodedRecord& record);
  void add_memory(EventKind kind, uint32_t thread, format::AllocateRecord record);
  void add_extension(const Cursor& cursor);
  void add_root_call(const Cursor& cursor);
  void add_device_record();
  uint32_t launching_thread(uint64_t os_thread);
  uint32_t index_in(const IdIndex& ids, uint64_t id);
  NameIndex name(uint64_t id) { return index_in(recording_.names, id); }
  NameIndex optional_name(uint64_t id) { return id == 0 ? 0 : name(id); }

  const Recording& recording_;
  TickConverter clock_;
  int64_t now_ns_;  // Never goes back.
  Batch out_;
  StepTracker steps_;
  DeviceRecords devices_;
  std::vector<Request> requests_;  // Those that have not begun.
  std::vector<Cursor> cursors_;
  // A backward node may run on another thread than its forward did, so threads are read together.
  std::priority_queue<Cursor*, std::vector<Cursor*>, IsLater> waiting_;
  std::unordered_map<uint64_t, uint32_t> threads_;  // By the system's id.
  std::unordered_map<uint32_t, int> open_streams_;  // By thread.
  SampleDecoder samples_;
  CollectiveDecoder collectives_{recording_};
  uint64_t signatures_ = 0;
  std::string input_bytes_;  // The latest.
  std::shared_ptr<const Signature> inputs_;
  uint32_t last_unseen_thread_ = INT32_MAX;
  bool is_finished_ = false;
  bool needs_earlier_chunks_ = false;
};

}  // namespace opscope::native
