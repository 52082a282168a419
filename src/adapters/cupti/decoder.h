// Turns CUPTI's records into the trace's, for every session that records devices.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <unordered_map>

#include "adapters/cupti/library.h"
#include "record/devices.h"

namespace opscope::cupti {

/// Use it from one thread at a time.
class ActivityDecoder {
 public:
  explicit ActivityDecoder(const CuptiLibrary& library);

  /// The launches, copies and synchronisations among a domain's calls, with their names.
  [[nodiscard]] const std::map<uint32_t, std::string>& calls_of(Domain domain) const {
    return domain == Domain::kRuntime ? runtime_calls_ : driver_calls_;
  }

  /// Call when CUPTI is attached, since another tool may have changed its clock.
  void restart_clock();
  /// Call before each batch of buffers.
  void refresh();
  /// Returns how many records were unusable.
  uint64_t decode(uint8_t* buffer, size_t used_bytes);
  void close_files() { writers_.clear(); }

 private:
  struct ClockReading {
    uint64_t timestamp;
    uint64_t ticks;
  };

  void read_clocks();
  [[nodiscard]] std::optional<uint64_t> to_ticks(uint64_t timestamp) const;
  record::NameId name_id(const std::string& name, bool mangled = false);
  bool decode_record(const void* record);
  template <class Record>
  bool write(uint64_t start, uint64_t end, Record record);

  const CuptiLibrary& library_;
  std::map<uint32_t, std::string> runtime_calls_;
  std::map<uint32_t, std::string> driver_calls_;
  std::deque<ClockReading> clock_;
  std::list<record::DeviceWriter> writers_;
  uint64_t names_version_ = 0;
  std::unordered_map<std::string, record::NameId> names_;
};

}  // namespace opscope::cupti
