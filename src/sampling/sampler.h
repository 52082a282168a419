// Takes samples for the recorder's sessions, for as long as any wants them.
//
// One thread takes them, and another writes them. The first has its own table of file descriptors,
// since it opens files in /proc all the time, and the program may count on the numbers that it gets
// and may close any. So it cannot reach the trace's file, and it never waits for a disk. The
// second also prepares the chunks of the threads that record.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "record/recorder.h"
#include "sampling/sample_writer.h"
#include "sampling/scheduler.h"

namespace opscope::sampling {

/// The interpreter's side of a sample.
class ThreadSource {
 public:
  virtual ~ThreadSource() = default;
  /// Sets the sample's threads, their CPU time, the holder of the GIL and `is_in_model`. It may
  /// move the sample's time on to when it read the first thread that had run.
  virtual void read(Sample& sample) = 0;
};

/// Call its members from one thread at a time. Lock order: writing, queue, the recorder's.
class Sampler {
 public:
  explicit Sampler(std::unique_ptr<ThreadSource> source) : source_(std::move(source)) {}
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler() { stop_threads(); }

  /// Both do nothing if it is so already. Throws if a thread cannot be started.
  void start_threads();
  void stop_threads();
  /// Writes every sample so far, and catches up with the sessions.
  void flush();

 private:
  /// The sessions keep it, and may outlive the sampler. They take no lock, so the writing thread
  /// may miss a notification. It then prepares the chunks with the next batch.
  struct WriterWakeUp {
    std::condition_variable condition;
    std::atomic<bool> is_spare_requested = false;
  };

  void take_samples();
  /// Returns how long reading the threads took.
  int64_t take_sample();
  /// Of both threads, since they started.
  [[nodiscard]] int64_t read_own_cpu_ns() const;
  void write_samples();
  /// Writes a batch, and charges the threads' time beyond `charged_ns` to the sessions.
  void write_and_charge(int64_t& charged_ns);
  void write_batch();
  void update_sessions();
  /// False if the thread is to end.
  bool wait_until(int64_t time_ns);

  std::unique_ptr<ThreadSource> source_;
  std::thread sampling_thread_;
  std::thread writing_thread_;
  std::array<std::atomic<pid_t>, 2> os_threads_ = {};

  // The sampling thread's own.
  std::unique_ptr<CpuUsageReader> usage_;
  format::ClockPair last_sample_ = {};
  int64_t next_sample_ns_ = 0;
  int64_t next_usage_ns_ = 0;
  double share_outside_model_ = 0.1;  // Of the latest samples.

  std::mutex queue_mutex_;
  std::condition_variable stop_requested_;
  const std::shared_ptr<WriterWakeUp> wake_up_ = std::make_shared<WriterWakeUp>();
  bool is_stopping_ = false;
  record::SampledSessions wanted_;
  std::vector<Sample> queue_;
  // The sampling thread frees these, since free() opens a file when it first shrinks an arena.
  std::vector<Sample> written_;

  std::mutex writing_mutex_;
  std::vector<ThreadSample> threads_;  // By slot.
  std::vector<std::unique_ptr<SampleWriter>> writers_;
  int64_t cpu_ns_ = 0;
};

}  // namespace opscope::sampling
