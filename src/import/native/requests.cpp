#include "import/native/requests.h"

#include "format/codec.h"

namespace opscope::native {
namespace {

using format::RecordType;

/// Follows one thread's records.
class RequestFinder {
 public:
  RequestFinder(const Recording& recording, uint32_t thread)
      : recording_(recording), thread_(thread) {}

  void add(const format::DecodedRecord& record, uint64_t ticks, std::vector<Request>& requests) {
    if (record.type == RecordType::kStep) {
      const auto step = record.as<format::StepRecord>();
      if (!recording_.counts(step)) return;
      const uint64_t next = format::StepState::unpack(step.step_state).step;
      if (start_ticks_ != 0 && next != 0) requests.push_back({start_ticks_, next - 1, thread_});
      start_ticks_ = 0;
      earliest_ticks_ = ticks + 1;
    } else if (start_ticks_ == 0) {
      const std::optional<uint64_t> start = start_with(record, ticks);
      if (start) start_ticks_ = std::max(*start, earliest_ticks_);
    }
  }

 private:
  [[nodiscard]] std::optional<uint64_t> start_with(const format::DecodedRecord& record,
                                                   uint64_t ticks) const {
    // After run.step(), whatever comes next is the next request's.
    if (recording_.process.step_source == StepSource::kManual) {
      const bool begins = record.type <= RecordType::kPhase || record.type == RecordType::kCall ||
                          record.type == RecordType::kScopeBegin;
      return begins ? std::optional(ticks) : std::nullopt;
    }
    if (!record.is(format::ExtensionType::kRootCall)) return std::nullopt;
    const auto call = record.as<format::RootCallRecord>();
    const auto known = recording_.root_calls.find(call.call_class);
    // Choosing a token is a part of the next one's step.
    if (known != recording_.root_calls.end() && known->second.id == kDecode &&
        earliest_ticks_ > 1) {
      return earliest_ticks_;
    }
    return ticks - std::min<uint64_t>(call.ticks_since_start, ticks);
  }

  const Recording& recording_;
  uint32_t thread_;
  uint64_t earliest_ticks_ = 1;
  uint64_t start_ticks_ = 0;
};

}  // namespace

std::vector<Request> list_requests(const Recording& recording) {
  std::vector<Request> requests;
  if (!recording.process.has_concurrent_steps) return requests;
  std::vector<uint8_t> body;
  std::optional<RequestFinder> finder;
  format::ChunkHeader previous;
  for (const format::ChunkEntry& chunk : recording.file.chunks()) {
    const format::ChunkHeader& header = chunk.header;
    format::DamageCounts damage;  // The events' reader counts it.
    if (header.stream == format::kDefinitionStream || is_device_chunk(chunk) ||
        !recording.file.load(chunk, body, damage)) {
      continue;
    }
    if (!finder || header.stream != previous.stream || header.index != previous.index + 1) {
      finder.emplace(recording, header.stream & ~format::kStepStreamBit);
    }
    previous = header;
    uint64_t ticks = header.opened.ticks;
    format::RecordDecoder decoder(body);
    for (format::DecodedRecord record; decoder.next(record);) {
      finder->add(record, ticks += record.ticks, requests);
    }
  }
  std::ranges::sort(requests, std::greater(),
                    [](const Request& it) { return std::pair(it.start_ticks, it.step); });
  return requests;
}

}  // namespace opscope::native
