// Writes the sample stream of one session. Use it from one thread at a time.
#pragma once

#include <memory>

#include "sampling/stack_table.h"

namespace opscope::sampling {

class SampleWriter {
 public:
  explicit SampleWriter(std::shared_ptr<record::Session> session);
  SampleWriter(const SampleWriter&) = delete;
  SampleWriter& operator=(const SampleWriter&) = delete;
  ~SampleWriter() { session_->finish_chunk(std::move(chunk_)); }

  [[nodiscard]] record::Session& session() const { return *session_; }

  /// `threads` are all of them by slot, with the sample's changes.
  void write(const Sample& sample, std::span<const ThreadSample> threads);
  /// Moves a follower on to its leader's step, which it would otherwise see only at an event of
  /// torch's. Where the file is not mapped, this also writes out the samples so far.
  void end_batch();
  /// Samples in which no thread ran wait to be written as one.
  void write_idle_samples();

 private:
  void start(const Sample& sample, std::span<const ThreadSample> threads);
  void describe(const ThreadSample& thread);
  [[nodiscard]] bool has_room_for(std::span<const ThreadSample> threads) const;
  template <class Record>
  void append(uint64_t ticks, const Record& record, std::string_view text = {});

  std::shared_ptr<record::Session> session_;
  StackTable stacks_;
  std::unique_ptr<format::Chunk> chunk_;
  format::Appender out_;
  uint32_t chunks_ = 0;
  uint64_t record_ticks_ = 0;
  uint64_t sample_ticks_ = 0;
  uint32_t idle_samples_ = 0;
  uint32_t gil_holder_ = 0;
  std::vector<uint32_t> os_threads_;  // By slot, as the file has them.
  std::string changes_;
};

}  // namespace opscope::sampling
