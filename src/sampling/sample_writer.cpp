#include "sampling/sample_writer.h"

#include <unistd.h>

#include "record/clock.h"
#include "record/job.h"
#include "record/recorder.h"

namespace opscope::sampling {
namespace {

constexpr size_t kSampleChunkBytes = size_t{16} << 10U;
constexpr size_t kMostBytesOfThread = 40;  // Its record without its name, and its change.
// Room for the records around a sample: idle ones, a start, the usage and a step.
constexpr size_t kMostBytesOfSample = 4 * format::kMaxRecordBytes;
constexpr uint32_t kMostIdleSamples = 25;

size_t most_bytes_of(std::span<const ThreadSample> threads) {
  size_t bytes = kMostBytesOfSample;
  for (const ThreadSample& thread : threads) bytes += kMostBytesOfThread + thread.name.size();
  return bytes;
}

}  // namespace

SampleWriter::SampleWriter(std::shared_ptr<record::Session> session)
    : session_(std::move(session)), stacks_(*session_) {
  record::Recorder::get().define(
      *session_,
      format::PropertyRecord{format::Property::kPythonRate, session_->options().python_rate},
      record::host_name());
}

template <class Record>
void SampleWriter::append(uint64_t ticks, const Record& record, std::string_view text) {
  if (!out_.has_room(text.size())) return;
  ticks = std::max(ticks, record_ticks_);
  out_.append(record, ticks - std::exchange(record_ticks_, ticks), text);
}

bool SampleWriter::has_room_for(std::span<const ThreadSample> threads) const {
  return out_.has_room(most_bytes_of(threads));
}

// Each chunk stands alone, since those before it may be dropped or damaged.
void SampleWriter::start(const Sample& sample, std::span<const ThreadSample> threads) {
  if (!has_room_for(threads)) {
    const size_t bytes = sizeof(format::ChunkHeader) + 2 * most_bytes_of(threads);
    session_->replace_chunk(chunk_,
                            {.stream = format::kSampleStream,
                             .index = chunks_,
                             .os_thread = static_cast<uint64_t>(getpid()),
                             .opened = sample.since},
                            chunks_ == 0 ? 0 : std::max(kSampleChunkBytes, 2 * bytes), bytes);
    ++chunks_;
    out_ = chunk_ ? chunk_->appender() : format::Appender();
    record_ticks_ = sample.since.ticks;
  }
  append(sample.since.ticks, format::SampleStartRecord{});
  os_threads_.clear();
}

void SampleWriter::describe(const ThreadSample& thread) {
  os_threads_.resize(std::max<size_t>(os_threads_.size(), thread.slot + 1));
  const uint32_t os_thread = thread.frames.empty() ? 0 : thread.os_thread;
  if (std::exchange(os_threads_[thread.slot], os_thread) == os_thread) {
    if (os_thread == 0) return;
  } else if (os_thread != 0) {
    append(0, format::SampledThreadRecord{thread.slot, os_thread}, thread.name);
  }
  std::array<uint8_t, 2 * format::kMaxVarintBytes> bytes{};
  const uint64_t stack = stacks_.id_of(thread.frames);
  changes_.append(bytes.data(), format::put_varint(format::put_varint(bytes.data(), thread.slot),
                                                   stack << format::kThreadStatusBits |
                                                       static_cast<uint64_t>(thread.status)));
}

void SampleWriter::write(const Sample& sample, std::span<const ThreadSample> threads) {
  if (session_->step_state().ended) return;
  const bool continues = sample.since.ticks == sample_ticks_ && has_room_for(sample.changed);
  const bool is_idle = continues && sample.cpu_ns == 0 && sample.changed.empty();
  if (!is_idle) write_idle_samples();
  sample_ticks_ = sample.time.ticks;
  gil_holder_ = sample.gil_holder;
  if (!is_idle) {
    if (!continues) start(sample, threads);
    changes_.clear();
    for (const ThreadSample& thread : continues ? sample.changed : threads) describe(thread);
    append(sample_ticks_, format::SampleRecord{gil_holder_, 1}, changes_);
  } else if (++idle_samples_ == kMostIdleSamples || sample.usage) {
    write_idle_samples();
  }
  if (sample.usage) append(sample_ticks_, *sample.usage);
}

void SampleWriter::write_idle_samples() {
  if (idle_samples_ == 0) return;
  append(sample_ticks_, format::SampleRecord{gil_holder_, std::exchange(idle_samples_, 0)});
}

void SampleWriter::end_batch() {
  const format::Level level_before = session_->step_state().level;
  if (session_->is_behind_leader() && record::Recorder::get().follow_leader(*session_)) {
    const format::StepState next = session_->step_state();
    if (!next.ended && std::max(level_before, next.level) != format::Level::kOff) {
      write_idle_samples();
      const format::ClockPair now = record::Clock::get().read_pair();
      if (!has_room_for({})) {
        start({.since = now}, {});
        sample_ticks_ = 0;
      }
      append(now.ticks, format::StepRecord{next.pack()});
    }
  }
  if (chunk_) session_->flush_chunk(*chunk_);
}

}  // namespace opscope::sampling
