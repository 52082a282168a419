// Turns the records of a sample stream, which hold only what has changed, into an event for each
// thread and sample.
#pragma once

#include <unordered_map>

#include "import/native/recording.h"
#include "model/observer.h"

namespace opscope::native {

class SampleDecoder {
 public:
  /// `open_threads` are those that the reader has met and that have not ended, by the system's id.
  SampleDecoder(const Recording& recording,
                const std::unordered_map<uint64_t, uint32_t>& open_threads, Batch& out);

  /// False if the record is none of a sample stream's.
  bool add(const format::DecodedRecord& record, int64_t now_ns);
  /// Call at the end of the stream.
  void send_waiting_samples();
  /// Names the threads, and notes where each was last.
  void finish(Process& process) const;

 private:
  struct Slot {
    PythonThread python;
    uint32_t thread = 0;
    // A thread that only waits, and has no other events, gets one for many samples.
    int64_t unsent_ns = 0;
    uint32_t unsent_samples = 0;
  };

  void add_sample(const format::DecodedRecord& record, int64_t now_ns);
  void add_usage(format::CpuUsageRecord record, int64_t now_ns);
  Slot* find_slot(uint64_t slot);
  /// Null if it has nothing to send.
  Event* send(Slot& slot);

  const Recording& recording_;
  const std::unordered_map<uint64_t, uint32_t>& open_threads_;
  Batch& out_;
  std::unordered_map<uint64_t, uint32_t> first_streams_;  // By the system's id.
  std::vector<Slot> slots_;
  std::map<uint32_t, PythonThread> threads_;
  int64_t last_ns_;
};

}  // namespace opscope::native
