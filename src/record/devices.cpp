#include "record/devices.h"

#include <utility>

#include "record/clock.h"

namespace opscope::record {

bool DeviceWriter::next_chunk() {
  constexpr size_t kDeviceChunkBytes = size_t{256} << 10U;
  const format::ClockPair now = Clock::get().read_pair();
  session_->replace_chunk(chunk_, {.stream = stream_, .index = chunks_++, .opened = now},
                          kDeviceChunkBytes);
  out_ = chunk_ ? chunk_->appender() : format::Appender();
  last_ticks_ = now.ticks;
  const uint64_t earliest_ticks = std::exchange(earliest_ticks_, UINT64_MAX);
  if (chunk_ && chunks_ > 1) out_.append(format::PreviousDeviceChunkRecord{earliest_ticks}, 0);
  return chunk_ != nullptr;
}

}  // namespace opscope::record
