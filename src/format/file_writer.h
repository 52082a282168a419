// Creates a trace file and deals its space out in chunks, each filled by one thread without a lock.
#pragma once

#include <atomic>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "format/codec.h"
#include "format/format.h"
#include "format/kept_file.h"
#include "format/region.h"

namespace opscope::format {

/// A place to append records. Valid while its chunk is.
class Appender {
 public:
  Appender() = default;
  Appender(uint8_t* cursor, uint8_t* end, std::atomic<uint8_t*>& published)
      : cursor_(cursor), end_(end), published_(&published) {}

  /// Whether any record fits, with a text of this length.
  [[nodiscard]] bool has_room(size_t text_bytes = 0) const {
    return static_cast<size_t>(end_ - cursor_) > kMaxRecordBytes + text_bytes;
  }

  template <class Record>
  [[gnu::always_inline]] void append(const Record& record, uint64_t ticks,
                                     std::string_view text = {}) {
    cursor_ = put_record(cursor_, record, ticks, text);
    published_->store(cursor_, std::memory_order_release);
  }

 private:
  uint8_t* cursor_ = nullptr;
  uint8_t* end_ = nullptr;
  std::atomic<uint8_t*>* published_ = nullptr;
};

class Chunk {
 public:
  Chunk(int fd, uint64_t offset, size_t size, bool try_mapping, std::atomic<bool>& has_faulted)
      : region_(fd, offset, size, try_mapping, has_faulted),
        cursor_(region_.data() + sizeof(ChunkHeader)) {}

  /// Use one at a time.
  Appender appender() { return {cursor_, region_.data() + region_.size(), cursor_}; }

 private:
  friend class FileWriter;
  Region region_;
  ChunkHeader header_;  // The one in the file may be changed from outside, and is never read.
  // Atomic because closing the file seals a chunk while its thread may still append. Whatever
  // comes later lands past `used_bytes`, where no reader looks.
  std::atomic<uint8_t*> cursor_;
};

/// Thread-safe. Failures throw std::system_error, which describe_write_error() puts into words.
/// That someone else has changed or deleted the file is a failure too.
class FileWriter {
 public:
  struct Settings {
    bool try_mapping = true;
    bool is_temporary = false;  // It is meant to be deleted while it is open.
  };

  /// Never replaces a file: where `path` exists, the error is EEXIST.
  FileWriter(const std::filesystem::path& path, StartInfo start_info, Settings settings);

  /// Opens a chunk of about `wanted_bytes` and at least `needed_bytes`. Once the file has reached
  /// `keep_bytes`, the chunk takes the place of the oldest full one, and with a budget of the
  /// oldest that holds detail. Null after close().
  std::unique_ptr<Chunk> open_chunk(ChunkHeader header, size_t wanted_bytes,
                                    size_t needed_bytes = kBlockBytes);

  /// Every chunk must come back here, even after close().
  void finish_chunk(std::unique_ptr<Chunk> chunk, uint64_t now_ticks);

  // Another thread can take most of a change of chunk off the one that records.
  /// `listener` is called under the file's lock when prepare_spare() has work.
  void set_spare_listener(std::function<void()> listener);
  /// From now on, prepare_spare() keeps a chunk of about this size ready.
  void request_spare(size_t wanted_bytes);
  /// Finishes the chunk that was exchanged. The spare is only ever a mapping of new space.
  void prepare_spare();
  /// Does the work of finish_chunk() and open_chunk(). False if no spare of that size is ready.
  bool exchange_for_spare(std::unique_ptr<Chunk>& chunk, ChunkHeader header, size_t wanted_bytes,
                          size_t needed_bytes);

  /// Where the file is not mapped, writes out what a chunk holds so far.
  void flush_chunk(const Chunk& chunk);

  void publish(StepState step_state) { store(offsetof(FileHeader, step_state), step_state.pack()); }
  void publish_owner(uint64_t owner) { store(offsetof(FileHeader, workers.owner), owner); }
  void publish_rank(uint64_t rank) { store(offsetof(FileHeader, workers.rank), rank + 1); }

  /// Throws if the file is no longer as this left it.
  void check();
  [[nodiscard]] uint64_t file_bytes() const { return file_bytes_; }

  /// Seals every open chunk and writes the StopInfo. Later calls do nothing.
  void close(Ending ending, int error_number, ClockPair now) noexcept;

  /// For a forked child, which must not keep the parent's file open. Takes no lock.
  void disown() noexcept { file_.close(); }

 private:
  struct FullChunk {
    uint64_t offset;
    uint64_t bytes;
    uint64_t sealed_ticks;
  };

  struct FullChunks {
    std::deque<FullChunk> oldest_first;
    uint64_t bytes = 0;
  };

  [[nodiscard]] bool has_own_header() const;
  /// Makes every check. check_mappings() makes those that need no system call.
  int descriptor();
  [[nodiscard]] bool are_mappings_intact() const;
  void check_mappings();
  /// Takes no lock for an intact mapping, so a step's end never waits while a spare is prepared.
  std::unique_lock<std::mutex> lock_to_flush(const Region& region);
  void flush(const Region& region, size_t bytes);
  void store(size_t offset, uint64_t word);
  FullChunks& chunks_to_drop();
  [[nodiscard]] size_t chunk_bytes(size_t wanted_bytes, size_t needed_bytes = kBlockBytes) const;
  [[nodiscard]] bool may_grow(size_t bytes) const;
  void grow(int fd, size_t bytes);
  void shrink(int fd, uint64_t file_bytes);
  std::unique_ptr<Chunk> map_chunk(int fd, uint64_t offset, size_t bytes);
  void begin(Chunk& chunk, ChunkHeader header);
  void finish(Chunk& chunk, uint64_t now_ticks);
  void finish_exchanged();
  void seal(Chunk& chunk);
  void trim(Chunk& chunk);

  std::mutex closing_mutex_;  // It comes first. Either of the two keeps `header_` as it is.
  std::mutex mutex_;
  KeptFile file_;
  Settings settings_;
  uint64_t keep_bytes_;
  bool has_budget_;
  uint64_t checksum_ = 0;  // Of the StartInfo.
  std::atomic<bool> has_faulted_ = false;
  std::atomic<uint64_t> file_bytes_ = 0;
  uint64_t chunks_ = 0;
  uint64_t dropped_until_ticks_ = 0;
  std::optional<Region> header_;  // Until close().
  std::unordered_set<Chunk*> open_;
  // Definitions are never reused.
  FullChunks reusable_;
  FullChunks reusable_detail_;  // Only with a budget. No step is lost with these.
  std::function<void()> spare_listener_;
  size_t spare_bytes_ = 0;
  std::unique_ptr<Chunk> spare_;      // It is the end of the file, and all zeros.
  std::unique_ptr<Chunk> exchanged_;  // It is full, and still open.
  uint64_t exchanged_ticks_ = 0;
};

}  // namespace opscope::format
