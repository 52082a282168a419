#include "import/native/sample_decoder.h"

namespace opscope::native {
namespace {

constexpr uint64_t kMostSlots = 8192;
constexpr int64_t kLongestUnsentNs = 1'000'000'000;
// These keep a damaged file's sums in range.
constexpr uint64_t kMostSamplesInRecord = 1000;
constexpr uint64_t kLongestUsageNs = uint64_t{1} << 44U;

static_assert(static_cast<int>(ThreadStatus::kBlocked) ==
              static_cast<int>(format::ThreadStatus::kBlocked));

}  // namespace

SampleDecoder::SampleDecoder(const Recording& recording,
                             const std::unordered_map<uint64_t, uint32_t>& open_threads, Batch& out)
    : recording_(recording), open_threads_(open_threads), out_(out), last_ns_(recording.start_ns) {
  for (const format::ChunkEntry& chunk : recording.file.chunks()) {
    if (chunk.header.stream == format::kSampleStream) continue;
    first_streams_.try_emplace(chunk.header.os_thread, chunk.header.stream);
  }
}

SampleDecoder::Slot* SampleDecoder::find_slot(uint64_t slot) {
  if (slot == 0 || slot >= kMostSlots) {
    ++out_.lost[Loss::kMalformedRecords];
    return nullptr;
  }
  slots_.resize(std::max<size_t>(slots_.size(), slot + 1));
  return &slots_[slot];
}

Event* SampleDecoder::send(Slot& slot) {
  const int64_t ns = std::exchange(slot.unsent_ns, 0);
  const uint32_t count = std::exchange(slot.unsent_samples, 0);
  if (ns == 0) return nullptr;
  Event& event = out_.add(EventKind::kSample, format::kSampleStream, last_ns_);
  event.end_ns = last_ns_;
  event.id = slot.python.last_stack;
  event.correlation = slot.thread;
  event.sample = {.ns = ns,
                  .count = count,
                  .status = slot.python.last_status,
                  .is_main_thread = slot.python.os_thread == recording_.process.pid};
  return &event;
}

void SampleDecoder::send_waiting_samples() {
  for (Slot& slot : slots_) send(slot);
}

bool SampleDecoder::add(const format::DecodedRecord& record, int64_t now_ns) {
  using format::ExtensionType;
  if (record.is(ExtensionType::kSample)) {
    add_sample(record, now_ns);
  } else if (record.is(ExtensionType::kCpuUsage)) {
    add_usage(record.as<format::CpuUsageRecord>(), now_ns);
  } else if (record.is(ExtensionType::kSampleStart)) {
    send_waiting_samples();
    slots_.clear();
    last_ns_ = now_ns;
  } else if (record.is(ExtensionType::kSampledThread)) {
    const auto [number, os_thread] = record.as<format::SampledThreadRecord>();
    Slot* slot = find_slot(number);
    if (slot == nullptr) return true;
    send(*slot);
    const auto stream = first_streams_.find(os_thread);
    const bool is_main = os_thread == recording_.process.pid;
    *slot = {{os_thread, std::string(is_main ? kMainThread : record.text)},
             stream != first_streams_.end()
                 ? stream->second
                 : format::kSampleStream + 1 + static_cast<uint32_t>(os_thread % (1U << 24U))};
    threads_[slot->thread] = slot->python;
  } else {
    return false;
  }
  return true;
}

void SampleDecoder::add_sample(const format::DecodedRecord& record, int64_t now_ns) {
  format::RecordDecoder changes(record.text);
  for (uint64_t number = 0, state = 0; !changes.at_end();) {
    if (!changes.get_varint(number) || !changes.get_varint(state)) number = 0;
    Slot* slot = find_slot(number);
    if (slot == nullptr) break;
    send(*slot);
    const uint64_t stack = state >> format::kThreadStatusBits;
    const bool is_known = stack < recording_.process.stacks.size() && slot->thread != 0;
    if (!is_known) ++out_.lost[Loss::kUnnamedRecords];
    slot->python.last_stack = is_known ? static_cast<StackIndex>(stack) : 0;
    slot->python.last_status =
        std::min(static_cast<ThreadStatus>(state & 3U), ThreadStatus::kBlocked);
  }
  const auto [holder, count] = record.as<format::SampleRecord>();
  const int64_t elapsed_ns = now_ns - std::exchange(last_ns_, now_ns);
  for (Slot& slot : slots_) {
    const PythonThread& python = slot.python;
    if (python.last_stack == 0) continue;
    slot.unsent_ns += elapsed_ns;
    slot.unsent_samples += static_cast<uint32_t>(std::min<uint64_t>(count, kMostSamplesInRecord));
    // The system gives a thread's id again once it has ended.
    const auto open = open_threads_.find(python.os_thread);
    if (open != open_threads_.end() && std::exchange(slot.thread, open->second) != open->second) {
      threads_[slot.thread] = {python.os_thread, python.name};
    }
    if (python.last_status == ThreadStatus::kBlocked && open == open_threads_.end() &&
        python.os_thread != recording_.process.pid && slot.unsent_ns < kLongestUnsentNs) {
      continue;
    }
    Event* event = send(slot);
    if (event != nullptr && python.last_status == ThreadStatus::kWaitingForGil &&
        holder < slots_.size() && &slots_[holder] != &slot) {
      event->sample.holder_stack = slots_[holder].python.last_stack;
      event->sample.holder_thread = slots_[holder].thread;
    }
  }
}

void SampleDecoder::add_usage(format::CpuUsageRecord record, int64_t now_ns) {
  const auto ns = [](uint64_t stored) { return static_cast<int64_t>(stored % kLongestUsageNs); };
  Event& event =
      out_.add(EventKind::kCpuUsage, format::kSampleStream, now_ns - ns(record.duration_ns));
  event.end_ns = now_ns;
  event.cpu_usage = {ns(record.cpu_ns),
                     ns(record.queued_ns),
                     ns(record.longest_queued_ns),
                     ns(record.throttled_ns),
                     static_cast<uint32_t>(record.cores),
                     static_cast<uint32_t>(record.quota_millicores)};
}

void SampleDecoder::finish(Process& process) const {
  for (auto& entry : process.python_threads) entry.second.last_stack = 0;
  for (const auto& [thread, python] : threads_) {
    process.python_threads[thread] = python;
    process.thread_names.try_emplace(thread, "thread " + std::to_string(python.os_thread));
  }
  for (const Slot& slot : slots_) {
    if (slot.python.last_stack != 0) process.python_threads[slot.thread] = slot.python;
  }
}

}  // namespace opscope::native
