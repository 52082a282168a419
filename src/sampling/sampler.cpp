#include "sampling/sampler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <random>

#include "format/mapping.h"
#include "record/clock.h"
#include "record/recorder.h"

namespace opscope::sampling {
namespace {

using record::Recorder;

constexpr int64_t kWriteIntervalNs = 100'000'000;
constexpr int64_t kUsageIntervalNs = 500'000'000;
// Sampling takes at most one part in this many of a core, however many threads there are.
constexpr int64_t kLeastIntervalPerCost = 10;
constexpr int64_t kLongestRestNs = 100'000'000;  // The thread may have been held up instead.
// A child process gets a file once it has worked this long, so that a helper leaves none.
constexpr int64_t kLeastCpuOfChildNs = 100'000'000;
// Most of a sample's cost is waking up, and samples add little where spans explain the time. So a
// rate that adapts is whole only if a quarter of the recent samples lay outside the model.
constexpr double kLeastShareOfRate = 0.25;
constexpr double kRatePerShareOutside = 3;
constexpr double kSamplesInShare = 16;
constexpr size_t kMostQueuedSamples = 20'000;
constexpr std::chrono::seconds kLongestExit(1);

int64_t monotonic_ns() { return record::read_clock_ns(CLOCK_MONOTONIC); }

std::chrono::steady_clock::time_point time_point_of(int64_t monotonic_ns) {
  return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(monotonic_ns));
}

bool exists(pid_t os_thread) { return os_thread != 0 && tgkill(getpid(), os_thread, 0) == 0; }

void use_own_descriptors() {
  constexpr int kCloseRange = 436;  // The same on every architecture, from Linux 5.9 on.
  constexpr int kUnshare = 2;
  syscall(kCloseRange, 0, ~0U, kUnshare);
}

/// Blocks them all, and puts the mask back afterwards.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void Sampler::start_threads() {
  if (sampling_thread_.joinable()) return;
  if (last_sample_.ticks == 0) last_sample_ = record::Clock::get().read_pair();
  const auto start = [this](void (Sampler::*work)(), const char* name, size_t index) {
    return std::thread([=, this] {
      os_threads_.at(index) = gettid();
      pthread_setname_np(pthread_self(), name);
      try {
        (this->*work)();
      } catch (const std::exception&) {
        // Out of memory. The samples end here, and a report says how long they cover.
      }
    });
  };
  const BlockedSignals blocked;  // The threads inherit that, and get none of the program's.
  sampling_thread_ = start(&Sampler::take_samples, "opscope-sampler", 0);
  writing_thread_ = start(&Sampler::write_samples, "opscope-writer", 1);
}

void Sampler::stop_threads() {
  std::unique_lock lock(queue_mutex_);
  is_stopping_ = true;
  lock.unlock();
  stop_requested_.notify_all();
  wake_up_->condition.notify_all();
  for (std::thread* thread : {&sampling_thread_, &writing_thread_}) {
    if (thread->joinable()) thread->join();
  }
  is_stopping_ = false;
  // The system counts a joined thread until it has had a core to finish on, and a debugger lets go.
  // This waits by other calls than the recording's clock, which tests replace with a virtual one.
  const auto deadline = std::chrono::steady_clock::now() + kLongestExit;
  for (std::atomic<pid_t>& own : os_threads_) {
    const pid_t os_thread = own.exchange(0);
    while (exists(os_thread) && std::chrono::steady_clock::now() < deadline) usleep(10);
  }
}

bool Sampler::wait_until(int64_t time_ns) {
  std::unique_lock lock(queue_mutex_);
  return !stop_requested_.wait_until(lock, time_point_of(time_ns), [this] { return is_stopping_; });
}

void Sampler::take_samples() {
  use_own_descriptors();
  request_short_time_slice();
  std::minstd_rand random(last_sample_.ticks);
  // At even intervals, the samples would lock on to the steps.
  const auto random_interval_ns = [&] {
    const std::lock_guard lock(queue_mutex_);
    const double rate = wanted_.rate * std::min(1.0, kLeastShareOfRate + kRatePerShareOutside *
                                                                             share_outside_model_);
    const auto mean_ns =
        static_cast<int64_t>(1e9 / std::max<double>({1, rate, 1.0 * wanted_.fixed_rate}));
    return std::uniform_int_distribution(mean_ns / 2, mean_ns + mean_ns / 2)(random);
  };
  if (next_sample_ns_ == 0) next_sample_ns_ = last_sample_.monotonic_ns + random_interval_ns();
  while (wait_until(next_sample_ns_)) {
    const int64_t cost_ns = take_sample();
    const int64_t rest_ns = std::min(cost_ns * kLeastIntervalPerCost, kLongestRestNs);
    next_sample_ns_ = last_sample_.monotonic_ns + std::max(random_interval_ns(), rest_ns);
  }
}

int64_t Sampler::take_sample() {
  Sample sample{last_sample_, record::Clock::get().read_pair()};
  last_sample_ = sample.time;
  const auto is_off = [](const auto& it) { return it->step_state().level == format::Level::kOff; };
  std::unique_lock lock(queue_mutex_);
  const bool is_unwanted =
      !wanted_.sessions.empty() && std::ranges::all_of(wanted_.sessions, is_off);
  if (is_unwanted || queue_.size() == kMostQueuedSamples) {
    if (usage_) usage_->restart();
    next_usage_ns_ = 0;
    share_outside_model_ = 0;
    return 0;
  }
  lock.unlock();
  source_->read(sample);
  const int64_t cost_ns = monotonic_ns() - std::exchange(last_sample_, sample.time).monotonic_ns;
  share_outside_model_ += ((sample.is_in_model ? 0 : 1) - share_outside_model_) / kSamplesInShare;
  if (sample.time.monotonic_ns >= next_usage_ns_) {
    if (!usage_) usage_ = std::make_unique<CpuUsageReader>();
    sample.usage = usage_->read(sample.time.monotonic_ns);
    next_usage_ns_ = sample.time.monotonic_ns + kUsageIntervalNs;
  }
  lock.lock();
  queue_.push_back(std::move(sample));
  const std::vector<Sample> written = std::exchange(written_, {});
  lock.unlock();
  return cost_ns;
}

int64_t Sampler::read_own_cpu_ns() const {
  int64_t cpu_ns = 0;
  for (const pid_t os_thread : os_threads_) {
    if (os_thread != 0) cpu_ns += read_thread_cpu_ns(os_thread).value_or(0);
  }
  return cpu_ns;
}

void Sampler::write_samples() {
  int64_t charged_ns = 0;
  for (int64_t due_ns = monotonic_ns() + kWriteIntervalNs;;) {
    std::unique_lock lock(queue_mutex_);
    const bool is_early = wake_up_->condition.wait_until(lock, time_point_of(due_ns), [this] {
      return is_stopping_ || wake_up_->is_spare_requested.exchange(false);
    });
    if (is_stopping_) return;
    lock.unlock();
    // SIGBUS must be let in while the file is written, but one that was sent is the program's.
    const BlockedSignals afterwards;
    sigset_t pending;
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGBUS) == 0) format::unblock_sigbus();
    const std::lock_guard writing(writing_mutex_);
    if (!is_early) {
      write_and_charge(charged_ns);
      due_ns = monotonic_ns() + kWriteIntervalNs;
    }
    for (const auto& writer : writers_) writer->session().prepare_spare_chunk();
  }
}

void Sampler::write_and_charge(int64_t& charged_ns) {
  if (cpu_ns_ >= kLeastCpuOfChildNs && writers_.empty()) Recorder::get().open_deferred();
  write_batch();
  const int64_t more_ns = std::max<int64_t>(0, read_own_cpu_ns() - charged_ns);
  charged_ns += more_ns;
  for (const auto& writer : writers_) writer->session().costs().add_sampler_ns(more_ns);
}

void Sampler::flush() {
  const std::lock_guard writing(writing_mutex_);
  write_batch();
  for (const auto& writer : writers_) writer->write_idle_samples();
}

void Sampler::update_sessions() {
  record::SampledSessions wanted = Recorder::get().sampled_sessions();
  std::erase_if(writers_, [](const auto& writer) { return writer->session().step_state().ended; });
  for (const auto& session : wanted.sessions) {
    const auto is_its = [&](const auto& writer) { return &writer->session() == session.get(); };
    if (std::ranges::none_of(writers_, is_its)) {
      writers_.push_back(std::make_unique<SampleWriter>(session));
      session->set_spare_chunk_listener([wake_up = wake_up_] {
        wake_up->is_spare_requested = true;
        wake_up->condition.notify_one();
      });
    }
  }
  const std::lock_guard lock(queue_mutex_);
  std::swap(wanted_, wanted);
}

void Sampler::write_batch() {
  update_sessions();
  std::unique_lock lock(queue_mutex_);
  std::vector<Sample> batch = std::exchange(queue_, {});
  lock.unlock();
  for (const Sample& sample : batch) {
    cpu_ns_ += sample.cpu_ns;
    for (const ThreadSample& thread : sample.changed) {
      threads_.resize(std::max<size_t>(threads_.size(), thread.slot + 1));
      threads_[thread.slot] = thread;
    }
    for (const auto& writer : writers_) writer->write(sample, threads_);
  }
  for (const auto& writer : writers_) writer->end_batch();
  lock.lock();
  if (written_.empty()) written_.swap(batch);
  lock.unlock();
}

}  // namespace opscope::sampling
