#include "adapters/cupti/decoder.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "record/clock.h"
#include "record/recorder.h"

namespace opscope::cupti {
namespace {

constexpr size_t kMostClockReadings = 4096;  // A quarter of an hour's.
constexpr uint64_t kShortestClockSpan = 1'000'000;
// In CUPTI's units, which are at most nanoseconds. A time further than this from every reading is
// of another clock.
constexpr uint64_t kFurthestFromReadings = 3'600'000'000'000;
constexpr size_t kMostNames = size_t{1} << 16U;

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return text ? text.get() : name;
}

/// As torch.profiler names them.
std::string transfer_name(const TransferActivity& record) {
  constexpr std::array kCopies = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                  "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
  constexpr std::array kMemories = {"Unknown", "Pageable", "Pinned",        "Device",
                                    "Array",   "Managed",  "Device Static", "Managed Static"};
  const auto pick = [](const auto& names, size_t i) {
    return std::string(names[i < names.size() ? i : 0]);
  };
  if (record.kind == ActivityKind::kMemset)
    return "Memset (" + pick(kMemories, record.memset_kind) + ")";
  return "Memcpy " + pick(kCopies, record.copy_kind) + " (" + pick(kMemories, record.source_kind) +
         " -> " + pick(kMemories, record.destination_kind) + ")";
}

}  // namespace

// CUPTI could be given our clock instead, but it has one for the process, and torch.profiler
// relies on its own staying set.
void ActivityDecoder::read_clocks() {
  const format::ClockKind kind = record::Clock::get().kind;
  ClockReading best{};
  uint64_t tightest = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    uint64_t timestamp = 0;
    const uint64_t before = record::read_ticks(kind);
    library_.check(library_.timestamp(&timestamp), "read its clock");
    const uint64_t spread = record::read_ticks(kind) - before;
    if (spread < tightest) best = {timestamp, before + spread / 2};
    tightest = std::min(tightest, spread);
  }
  while (!clock_.empty() && clock_.back().timestamp >= best.timestamp)
    clock_.pop_back();  // It was set back.
  // Readings too close together would give a poor rate.
  if (clock_.size() > 1 &&
      clock_.back().timestamp - clock_.end()[-2].timestamp < kShortestClockSpan) {
    clock_.pop_back();
  }
  if (clock_.size() == kMostClockReadings) clock_.pop_front();
  clock_.push_back(best);
}

void ActivityDecoder::restart_clock() {
  clock_.clear();
  read_clocks();
}

std::optional<uint64_t> ActivityDecoder::to_ticks(uint64_t timestamp) const {
  if (timestamp == 0 || clock_.size() < 2 ||
      timestamp + kFurthestFromReadings < clock_.front().timestamp ||
      timestamp > clock_.back().timestamp + kFurthestFromReadings) {
    return std::nullopt;
  }
  const auto after =
      std::partition_point(clock_.begin() + 1, clock_.end() - 1,
                           [=](const ClockReading& it) { return it.timestamp < timestamp; });
  const ClockReading& before = after[-1];
  const double rate = static_cast<double>(after->ticks - before.ticks) /
                      static_cast<double>(after->timestamp - before.timestamp);
  const auto elapsed = static_cast<double>(static_cast<int64_t>(timestamp - before.timestamp));
  return before.ticks + static_cast<uint64_t>(static_cast<int64_t>(elapsed * rate));
}

void ActivityDecoder::refresh() {
  read_clocks();
  const record::RecorderState now = record::Recorder::get().attach();
  writers_.remove_if([](const auto& writer) { return writer.session().step_state().ended; });
  for (const auto& session : now.sessions) {
    const auto is_its = [&](const auto& writer) { return &writer.session() == session.get(); };
    if (session->options().devices && !session->step_state().ended &&
        std::none_of(writers_.begin(), writers_.end(), is_its)) {
      writers_.emplace_back(session);
    }
  }
  if (names_version_ != now.names_version || names_.size() > kMostNames) names_.clear();
  names_version_ = now.names_version;
}

record::NameId ActivityDecoder::name_id(const std::string& name, bool mangled) {
  const auto [found, is_new] = names_.try_emplace(name);
  if (is_new) found->second = record::Recorder::get().intern(mangled ? demangled(name) : name);
  return found->second;
}

template <class Record>
bool ActivityDecoder::write(uint64_t start, uint64_t end, Record record) {
  const auto start_ticks = to_ticks(start);
  const auto end_ticks = to_ticks(end);
  if (!start_ticks || !end_ticks || end < start) return false;
  record.duration_ticks = std::max(*end_ticks, *start_ticks) - *start_ticks;
  for (record::DeviceWriter& writer : writers_) writer.write(*start_ticks, record);
  return true;
}

bool ActivityDecoder::decode_record(const void* record, RecordCounts& counts) {
  using format::WorkKind;
  switch (const ActivityKind kind = *static_cast<const ActivityKind*>(record)) {
    case ActivityKind::kDriverCall:
    case ActivityKind::kRuntimeCall: {
      const auto& call = *static_cast<const ApiActivity*>(record);
      const std::string* name = activities_.name_of(call);
      if (name == nullptr) return true;
      ++counts.calls;
      counts.graph_launches += name->ends_with("GraphLaunch") ? 1 : 0;
      return write(call.start, call.end,
                   format::RuntimeCallRecord{name_id(*name), {}, call.correlation, call.thread});
    }
    case ActivityKind::kKernel: {
      const auto& kernel = *static_cast<const KernelActivity*>(record);
      ++counts.work;
      counts.graph_kernels += kernel.graph_node != 0 ? 1 : 0;
      const record::NameId name =
          name_id(kernel.name != nullptr ? kernel.name : "(unnamed kernel)", true);
      return write(kernel.start, kernel.end,
                   format::DeviceWorkRecord{name,
                                            {},
                                            kernel.correlation,
                                            WorkKind::kKernel,
                                            kernel.device,
                                            kernel.stream,
                                            kernel.graph_node});
    }
    case ActivityKind::kCopy:
    case ActivityKind::kPeerCopy:
    case ActivityKind::kMemset: {
      const auto& transfer = *static_cast<const TransferActivity*>(record);
      ++counts.work;
      return write(
          transfer.start, transfer.end,
          format::DeviceWorkRecord{
              name_id(transfer_name(transfer)),
              {},
              kind == ActivityKind::kPeerCopy ? transfer.peer_correlation : transfer.correlation,
              kind == ActivityKind::kMemset ? WorkKind::kMemset : WorkKind::kCopy,
              transfer.device,
              transfer.stream,
              transfer.bytes});
    }
  }
  return true;  // Of a kind that another tool left on.
}

uint64_t ActivityDecoder::decode(uint8_t* buffer, size_t used_bytes, RecordCounts& counts) {
  if (used_bytes == 0) return 0;
  uint64_t unusable = 0;
  void* record = nullptr;
  Result result = kSuccess;
  while ((result = library_.next_record(buffer, used_bytes, &record)) == kSuccess) {
    unusable += decode_record(record, counts) ? 0 : 1;
  }
  return unusable + (result == kNoMoreRecords ? 0 : 1);
}

}  // namespace opscope::cupti
