#include "import/native/devices.h"

#include <algorithm>

namespace opscope::native {

template <class Take>
bool DeviceRecords::decode(const format::ChunkEntry& chunk, Take take) {
  if (!file_.load(chunk, body_)) return true;  // The file counts that.
  format::RecordDecoder decoder(body_);
  uint64_t ticks = chunk.header.opened.ticks;
  for (format::Record record; decoder.next(record);) {
    ticks += static_cast<uint64_t>(format::unzigzag(record.lead));
    record.lead = std::min(ticks, UINT64_MAX - 1);
    take(record);
  }
  return !decoder.malformed();
}

DeviceRecords::DeviceRecords(format::FileReader& file, Process& process) : file_(file) {
  for (const format::ChunkEntry& chunk : file.chunks()) {
    if (!is_device_chunk(chunk)) continue;
    uint64_t first_ticks = UINT64_MAX;
    if (!decode(chunk, [&](auto& record) { first_ticks = std::min(first_ticks, record.lead); })) {
      ++process.lost["malformed_records"];
    }
    if (first_ticks != UINT64_MAX) unread_.emplace_back(first_ticks, &chunk);
  }
  std::sort(unread_.begin(), unread_.end(), std::greater());
  load_due_chunks();
}

void DeviceRecords::load_due_chunks() {
  for (; !unread_.empty() && unread_.back().first <= next_ticks(); unread_.pop_back()) {
    decode(*unread_.back().second, [this](const format::Record& record) { ready_.push(record); });
  }
}

format::Record DeviceRecords::take() {
  const format::Record record = ready_.top();
  ready_.pop();
  load_due_chunks();
  return record;
}

}  // namespace opscope::native
