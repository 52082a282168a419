// Puts the records of a file's device streams in the order of their starts. A device reports late
// and in no order, but only chunks that overlap in time are in memory together.
#pragma once

#include <queue>

#include "events/model.h"
#include "trace/codec.h"
#include "trace/file_reader.h"

namespace opscope::events {

inline bool is_device_chunk(const trace::ChunkEntry& chunk) {
  return chunk.header.stream != trace::kDefinitionStream && chunk.header.os_thread == 0;
}

class DeviceRecords {
 public:
  DeviceRecords(trace::FileReader& file, Process& process);

  /// UINT64_MAX once there are no more.
  [[nodiscard]] uint64_t next_ticks() const {
    return ready_.empty() ? UINT64_MAX : ready_.top().lead;
  }
  /// Its `lead` is its start.
  trace::Record take();

 private:
  struct StartsLater {
    bool operator()(const trace::Record& a, const trace::Record& b) const {
      return a.lead > b.lead;
    }
  };

  template <class Take>
  bool decode(const trace::ChunkEntry& chunk, Take take);
  void load_due_chunks();

  trace::FileReader& file_;
  std::vector<uint8_t> body_;
  std::vector<std::pair<uint64_t, const trace::ChunkEntry*>> unread_;  // The earliest start last.
  std::priority_queue<trace::Record, std::vector<trace::Record>, StartsLater> ready_;
};

}  // namespace opscope::events
