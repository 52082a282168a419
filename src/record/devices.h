// The recorder's side of recording a device: what it tells an adapter, and how that writes.
#pragma once

#include <algorithm>
#include <memory>

#include "record/session.h"

namespace opscope::record {

/// The recorder calls these outside its own lock.
class DeviceAdapter {
 public:
  virtual ~DeviceAdapter() = default;
  /// Sessions or their steps have changed: see Recorder::device_demand().
  virtual void follow() noexcept = 0;
  /// Writes out what the device has reported. With `wait`, a session is about to stop.
  virtual void drain(bool wait) noexcept = 0;
};

/// kLater is for a session outside its window of steps.
enum class DeviceDemand : uint8_t { kNone, kLater, kNow };

/// Writes one device stream into one session. Use it from one thread at a time.
class DeviceWriter {
 public:
  explicit DeviceWriter(std::shared_ptr<Session> session)
      : session_(std::move(session)), stream_(session_->new_stream()) {}
  DeviceWriter(const DeviceWriter&) = delete;
  DeviceWriter& operator=(const DeviceWriter&) = delete;
  ~DeviceWriter() { session_->finish_chunk(std::move(chunk_)); }

  [[nodiscard]] Session& session() const { return *session_; }

  template <class Record>
  void write(uint64_t start_ticks, const Record& record) {
    if (!out_.has_room() && !next_chunk()) return;
    out_.append(record, format::zigzag(static_cast<int64_t>(start_ticks - last_ticks_)));
    earliest_ticks_ = std::min(earliest_ticks_, start_ticks);
    last_ticks_ = start_ticks;
  }

 private:
  bool next_chunk();

  std::shared_ptr<Session> session_;
  std::unique_ptr<format::Chunk> chunk_;
  format::Appender out_;
  uint64_t last_ticks_ = 0;
  uint64_t earliest_ticks_ = UINT64_MAX;  // In this chunk.
  uint32_t stream_;
  uint32_t chunks_ = 0;
};

}  // namespace opscope::record
