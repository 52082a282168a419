#include "import/native/devices.h"

#include <algorithm>

namespace opscope::native {
namespace {

/// False if a record is malformed.
template <class Take>
bool decode_device_chunk(const format::ChunkEntry& chunk, std::span<const uint8_t> body,
                         Take take) {
  format::RecordDecoder decoder(body);
  uint64_t ticks = chunk.header.opened.ticks;
  for (format::DecodedRecord record; decoder.next(record);) {
    if (record.is(format::ExtensionType::kPreviousDeviceChunk)) continue;
    ticks += static_cast<uint64_t>(format::unzigzag(record.ticks));
    record.ticks = std::min(ticks, UINT64_MAX - 1);
    record.text = {};
    take(record);
  }
  return !decoder.malformed();
}

uint64_t earliest_ticks(const format::FileReader& file, const format::ChunkEntry& chunk,
                        const format::ChunkEntry* next) {
  if (next != nullptr) {
    const auto start = file.peek(*next);
    format::DecodedRecord record;
    if (format::RecordDecoder(start).next(record) &&
        record.is(format::ExtensionType::kPreviousDeviceChunk)) {
      return record.as<format::PreviousDeviceChunkRecord>().earliest_start_ticks;
    }
  }
  std::vector<uint8_t> body;
  format::DamageCounts counted_later;
  if (!file.load(chunk, body, counted_later)) body.clear();
  uint64_t ticks = chunk.header.opened.ticks;
  decode_device_chunk(chunk, body, [&](auto& record) { ticks = std::min(ticks, record.ticks); });
  return ticks;
}

}  // namespace

std::vector<DeviceChunk> list_device_chunks(const format::FileReader& file) {
  std::vector<DeviceChunk> found;
  const std::span chunks = file.chunks();
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (!is_device_chunk(chunks[i])) continue;
    const bool has_next = i + 1 < chunks.size() &&
                          chunks[i + 1].header.stream == chunks[i].header.stream &&
                          chunks[i + 1].header.index == chunks[i].header.index + 1;
    const format::ChunkEntry* next = has_next ? &chunks[i + 1] : nullptr;
    found.push_back({&chunks[i], earliest_ticks(file, chunks[i], next),
                     has_next ? next->header.opened.ticks : UINT64_MAX});
  }
  std::ranges::sort(found, std::greater(), &DeviceChunk::earliest_ticks);
  return found;
}

DeviceRecords::DeviceRecords(const format::FileReader& file, std::vector<DeviceChunk> chunks,
                             uint64_t start_ticks)
    : file_(file), unread_(std::move(chunks)) {
  std::erase_if(unread_, [=](const DeviceChunk& it) { return it.latest_ticks < start_ticks; });
  load_due_chunks();
}

void DeviceRecords::load_due_chunks() {
  for (; !unread_.empty() && unread_.back().earliest_ticks <= next_ticks(); unread_.pop_back()) {
    const format::ChunkEntry& chunk = *unread_.back().chunk;
    if (!file_.load(chunk, body_, damage)) continue;
    if (!decode_device_chunk(chunk, body_, [this](auto& record) { ready_.push(record); })) {
      ++malformed_chunks;
    }
  }
}

format::DecodedRecord DeviceRecords::take() {
  const format::DecodedRecord record = ready_.top();
  ready_.pop();
  load_due_chunks();
  return record;
}

}  // namespace opscope::native
