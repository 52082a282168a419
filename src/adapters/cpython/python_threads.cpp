#include "adapters/cpython/python_threads.h"

namespace opscope::cpython {
namespace {

using format::ThreadStatus;

constexpr size_t kLongestThreadName = 100;
constexpr size_t kMostThreads = 4096;
constexpr int kReadings = 12;  // Of a stack whose generators yield faster than it can be read.
// Threads that have not run for this many samples take turns to be looked at, so many at a time.
constexpr uint32_t kSamplesUntilIdle = 10;
constexpr size_t kIdleThreadsPerSample = 8;

template <class Value>
Value load_relaxed(const Value& value) {
  return __atomic_load_n(&value, __ATOMIC_RELAXED);
}

/// Whether the stack is in a module, backward or an optimizer, and in no function of the user's
/// there but a forward.
bool is_in_model(std::span<const sampling::Frame> frames) {
  bool has_entered = false;
  for (const auto& [function, line] : frames) {
    has_entered |= function->runs_model;
    if (has_entered && !function->is_library && !function->name.ends_with("forward")) return false;
  }
  return has_entered;
}

}  // namespace

void ThreadNames::set(uint32_t os_thread, std::string name) {
  name.resize(std::min(name.size(), kLongestThreadName));
  const std::lock_guard lock(mutex_);
  name.empty() ? void(names_.erase(os_thread)) : void(names_[os_thread] = std::move(name));
}

std::string ThreadNames::get(uint32_t os_thread) {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(os_thread);
  return found != names_.end() ? found->second : "";
}

// The list has the newest first. A thread runs no Python before the GIL has changed hands.
void PythonThreads::find_new_threads() {
  const uint64_t switches = load_relaxed(layout_.gil->switch_number);
  if (switches == listed_at_switch_) return;
  std::vector<Thread> found;
  PyThreadState thread;
  for (Address address = address_of(PyInterpreterState_ThreadHead(layout_.interpreter));
       address != 0; address = address_of(thread.next)) {
    if (!read_memory(address, &thread, sizeof thread) || thread.interp != layout_.interpreter ||
        (!found.empty() && thread.id >= found.back().id)) {
      return;  // One has just ended.
    }
    if (thread.id <= newest_id_) break;
    found.push_back({address, thread.id});
  }
  listed_at_switch_ = switches;
  if (!found.empty()) newest_id_ = found.front().id;
  for (; !found.empty() && threads_.size() < kMostThreads; found.pop_back()) {
    threads_.push_back(std::move(found.back()));
  }
}

uint32_t PythonThreads::take_slot() {
  if (free_slots_.empty()) return ++slots_;
  const uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

bool PythonThreads::read_frames(Thread& thread) {
  PyThreadState state;
  bool is_whole = false;
  for (int reading = 0; reading < kReadings && !is_whole; ++reading) {
    is_whole = stacks_.read(thread.address, thread.blocks, state, frames_);
    if (state.id != thread.id || state.interp != layout_.interpreter) return false;
  }
  if (!is_whole) frames_.assign(1, {&sampling::unread_frames()});
  if (thread.last.os_thread != 0) return true;
  // Until it has frames, the state may name the thread that started it.
  uint32_t os_thread = 0;
  if (!is_whole || frames_.empty() ||
      !read_memory(state.thread_id + layout_.os_thread_offset, &os_thread, sizeof os_thread) ||
      os_thread == 0) {
    frames_.clear();
    return true;
  }
  thread.last = {take_slot(), os_thread, names_.get(os_thread)};
  return true;
}

ThreadStatus PythonThreads::read_status(const Thread& thread, double cpu_share) const {
  // Its clock has moved while its stack was being read, or it had the whole time.
  if (cpu_share > 0.95 || sampling::read_thread_cpu_ns(thread.last.os_thread) != thread.cpu_ns) {
    return ThreadStatus::kRunning;
  }
  const auto call = sampling::read_system_call(thread.last.os_thread);
  if (!call) return cpu_share > 0.5 ? ThreadStatus::kRunning : ThreadStatus::kBlocked;
  if (call->is_blocked) {
    const bool is_on_gil = call->futex - address_of(layout_.gil) < sizeof(Gil);
    return is_on_gil ? ThreadStatus::kWaitingForGil : ThreadStatus::kBlocked;
  }
  // A thread that waits for the GIL wakes at each switch interval, to ask for it.
  const bool still_waits = thread.last.status == ThreadStatus::kWaitingForGil && cpu_share < 0.05 &&
                           gil_holder_ != 0 && gil_holder_ != thread.address &&
                           frames_ == thread.last.frames;
  return still_waits ? ThreadStatus::kWaitingForGil : ThreadStatus::kRunning;
}

void PythonThreads::update(Thread& thread, sampling::Sample& sample) {
  sampling::ThreadSample& last = thread.last;
  const bool is_known = last.os_thread != 0;
  bool is_alive = is_known || read_frames(thread);
  if (is_alive && last.os_thread == 0) {
    ++thread.idle_samples;
    return;
  }
  const auto cpu_ns = is_alive ? sampling::read_thread_cpu_ns(last.os_thread) : std::nullopt;
  if (is_known && cpu_ns == thread.cpu_ns) {  // So it is where it was.
    if (last.status == ThreadStatus::kBlocked) ++thread.idle_samples;
    return;
  }
  // A stack that was read before the clock could pass for that of a sleep which has begun since.
  is_alive = cpu_ns && read_frames(thread);
  ThreadStatus status = ThreadStatus::kBlocked;
  if (is_alive) {
    const int64_t used_ns = is_known ? *cpu_ns - thread.cpu_ns : 0;
    const int64_t elapsed_ns = sample.time.monotonic_ns - sample.since.monotonic_ns;
    const bool was_watched = std::exchange(thread.idle_samples, 0) < kSamplesUntilIdle;
    thread.cpu_ns = *cpu_ns;
    if (!frames_.empty()) {
      status = read_status(
          thread, was_watched ? static_cast<double>(used_ns) / static_cast<double>(elapsed_ns) : 0);
    }
    // The time decides which module a sample is in, and a thread moves on while the sampler wakes.
    if (sample.cpu_ns == 0 && stacks_.time().ticks > sample.time.ticks)
      sample.time = stacks_.time();
    sample.cpu_ns += used_ns;
  } else {
    thread.address = 0;
    frames_.clear();
  }
  if (status == last.status && frames_ == last.frames) return;
  last.status = status;
  last.frames.swap(frames_);
  thread.is_in_model = status != ThreadStatus::kWaitingForGil && is_in_model(last.frames);
  sample.changed.push_back(last);
}

void PythonThreads::read(sampling::Sample& sample) {
  if (Py_IsInitialized() == 0) return;
  const Address last_holder = address_of(load_relaxed(layout_.gil->last_holder));
  gil_holder_ = load_relaxed(layout_.gil->locked) == 1 ? last_holder : 0;
  find_new_threads();
  sample.is_in_model = true;
  size_t idle = 0;
  for (Thread& thread : threads_) {
    const bool is_idle =
        thread.idle_samples >= kSamplesUntilIdle && thread.last.os_thread != main_thread_;
    const bool has_turn = !is_idle || idle++ - next_idle_ < kIdleThreadsPerSample;
    if (has_turn || thread.address == last_holder) update(thread, sample);
    const bool matters =
        thread.last.os_thread == main_thread_ || thread.last.status != ThreadStatus::kBlocked;
    if (matters && !thread.is_in_model) sample.is_in_model = false;
    if (gil_holder_ != 0 && thread.address == gil_holder_) sample.gil_holder = thread.last.slot;
  }
  next_idle_ = next_idle_ + kIdleThreadsPerSample < idle ? next_idle_ + kIdleThreadsPerSample : 0;
  std::erase_if(threads_, [this](const Thread& thread) {
    if (thread.address == 0 && thread.last.slot != 0) free_slots_.push_back(thread.last.slot);
    return thread.address == 0;
  });
}

}  // namespace opscope::cpython
