// Puts the records of a file's device streams in the order of their starts. A device reports late
// and in no order, but only chunks that overlap in time are in memory together.
#pragma once

#include <queue>

#include "format/codec.h"
#include "format/file_reader.h"

namespace opscope::native {

inline bool is_device_chunk(const format::ChunkEntry& chunk) {
  return chunk.header.stream != format::kDefinitionStream && chunk.header.os_thread == 0;
}

struct DeviceChunk {
  const format::ChunkEntry* chunk;
  // Its records start between these.
  uint64_t earliest_ticks;
  uint64_t latest_ticks;
};

/// The one that starts first comes last.
std::vector<DeviceChunk> list_device_chunks(const format::FileReader& file);

class DeviceRecords {
 public:
  /// Leaves out the chunks that were finished before `start_ticks`.
  DeviceRecords(const format::FileReader& file, std::vector<DeviceChunk> chunks,
                uint64_t start_ticks);

  /// UINT64_MAX once there are no more.
  [[nodiscard]] uint64_t next_ticks() const {
    return ready_.empty() ? UINT64_MAX : ready_.top().ticks;
  }
  /// Its `ticks` are its start. It has no text.
  format::DecodedRecord take();

  // Of the chunks loaded so far.
  format::DamageCounts damage;
  uint64_t malformed_chunks = 0;

 private:
  struct StartsLater {
    bool operator()(const format::DecodedRecord& a, const format::DecodedRecord& b) const {
      return a.ticks != b.ticks ? a.ticks > b.ticks : a.fields > b.fields;
    }
  };

  void load_due_chunks();

  const format::FileReader& file_;
  std::vector<uint8_t> body_;
  std::vector<DeviceChunk> unread_;
  std::priority_queue<format::DecodedRecord, std::vector<format::DecodedRecord>, StartsLater>
      ready_;
};

}  // namespace opscope::native
