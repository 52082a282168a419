// Puts the records of a file's device streams in the order of their starts. A device reports late
// and in no order, but only chunks that overlap in time are in memory together.
#pragma once

#include <queue>

#include "format/codec.h"
#include "format/file_reader.h"
#include "model/model.h"

namespace opscope::native {

inline bool is_device_chunk(const format::ChunkEntry& chunk) {
  return chunk.header.stream != format::kDefinitionStream && chunk.header.os_thread == 0;
}

class DeviceRecords {
 public:
  DeviceRecords(format::FileReader& file, Process& process);

  /// UINT64_MAX once there are no more.
  [[nodiscard]] uint64_t next_ticks() const {
    return ready_.empty() ? UINT64_MAX : ready_.top().lead;
  }
  /// Its `lead` is its start.
  format::Record take();

 private:
  struct StartsLater {
    bool operator()(const format::Record& a, const format::Record& b) const {
      return a.lead > b.lead;
    }
  };

  template <class Take>
  bool decode(const format::ChunkEntry& chunk, Take take);
  void load_due_chunks();

  format::FileReader& file_;
  std::vector<uint8_t> body_;
  std::vector<std::pair<uint64_t, const format::ChunkEntry*>> unread_;  // The earliest start last.
  std::priority_queue<format::Record, std::vector<format::Record>, StartsLater> ready_;
};

}  // namespace opscope::native
