// Follows the interpreter's threads from outside: where each is, and whether it runs.
#pragma once

#include <unistd.h>

#include <map>
#include <mutex>

#include "adapters/cpython/interpreter_layout.h"
#include "adapters/cpython/stack_reader.h"
#include "sampling/sampler.h"

namespace opscope::cpython {

/// The names that the `threading` module has given, by the system's id. Thread-safe.
class ThreadNames {
 public:
  /// An empty name removes the thread.
  void set(uint32_t os_thread, std::string name);
  std::string get(uint32_t os_thread);

 private:
  std::mutex mutex_;
  std::map<uint32_t, std::string> names_;
};

class PythonThreads : public sampling::ThreadSource {
 public:
  PythonThreads(const InterpreterLayout& layout, ThreadNames& names)
      : layout_(layout), names_(names), stacks_(layout.standard_library) {}

  void read(sampling::Sample& sample) override;

 private:
  struct Thread {
    Address address;  // Of its PyThreadState. Zero once that is gone.
    uint64_t id;      // Which the interpreter never gives twice.
    uint32_t idle_samples = 0;
    bool is_in_model = false;
    int64_t cpu_ns = 0;
    sampling::ThreadSample last = {};
    std::vector<Address> blocks = {};
  };

  void find_new_threads();
  void update(Thread& thread, sampling::Sample& sample);
  /// False if the thread has ended.
  bool read_frames(Thread& thread);
  [[nodiscard]] format::ThreadStatus read_status(const Thread& thread, double cpu_share) const;
  uint32_t take_slot();

  const InterpreterLayout& layout_;
  ThreadNames& names_;
  StackReader stacks_;
  std::vector<Thread> threads_;
  std::vector<sampling::Frame> frames_;
  std::vector<uint32_t> free_slots_;
  uint32_t main_thread_ = static_cast<uint32_t>(getpid());
  uint32_t slots_ = 0;
  uint64_t newest_id_ = 0;
  uint64_t listed_at_switch_ = UINT64_MAX;
  size_t next_idle_ = 0;
  Address gil_holder_ = 0;  // In the sample at hand.
};

}  // namespace opscope::cpython
