// Turns CUPTI's records into the trace's, for every session that records devices.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <unordered_map>

#include "adapters/cupti/activities.h"
#include "record/devices.h"

namespace opscope::cupti {

struct RecordCounts {
  uint64_t calls = 0;
  uint64_t work = 0;
  uint64_t graph_launches = 0;
  uint64_t graph_kernels = 0;
};

/// Use it from one thread at a time.
class ActivityDecoder {
 public:
  ActivityDecoder(const CuptiLibrary& library, const Activities& activities)
      : library_(library), activities_(activities) {}

  /// Call when CUPTI is attached, since another tool may have changed its clock.
  void restart_clock();
  /// Call before each batch of buffers.
  void refresh();
  /// Returns how many records were unusable.
  uint64_t decode(uint8_t* buffer, size_t used_bytes, RecordCounts& counts);
  void close_files() { writers_.clear(); }

 private:
  struct ClockReading {
    uint64_t timestamp;
    uint64_t ticks;
  };

  void read_clocks();
  [[nodiscard]] std::optional<uint64_t> to_ticks(uint64_t timestamp) const;
  record::NameId name_id(const std::string& name, bool mangled = false);
  bool decode_record(const void* record, RecordCounts& counts);
  template <class Record>
  bool write(uint64_t start, uint64_t end, Record record);

  const CuptiLibrary& library_;
  const Activities& activities_;
  std::deque<ClockReading> clock_;
  std::list<record::DeviceWriter> writers_;
  uint64_t names_version_ = 0;
  std::unordered_map<std::string, record::NameId> names_;
};

}  // namespace opscope::cupti
