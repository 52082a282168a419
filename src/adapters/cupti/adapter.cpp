#include "adapters/cupti/adapter.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "adapters/cupti/buffers.h"
#include "adapters/cupti/decoder.h"
#include "record/recorder.h"

namespace opscope::cupti {
namespace {

using namespace std::chrono_literals;
using record::DeviceDemand;
using record::Recorder;

constexpr auto kFlushPeriod = 250ms;
// Stopping never synchronises, which could hang or break a graph's capture. It waits this long.
constexpr auto kLongestWaitAtStop = 2s;
constexpr size_t kBuffersThatWakeTheDecoder = 4;
constexpr std::array kWorkKinds = {RecordKind::kKernel, RecordKind::kCopy, RecordKind::kPeerCopy,
                                   RecordKind::kMemset};

/// Lock order: `mutex_`, then the recorder's or CUPTI's. CUPTI's callbacks take neither `mutex_`
/// nor the recorder's lock, so it is safe to flush under `mutex_`.
class Adapter final : public record::DeviceAdapter {
 public:
  /// Never destroyed. A forked child cannot use CUDA if its parent had, and starts with a new one.
  static Adapter& get() {
    static Adapter* adapter = [] {
      pthread_atfork(nullptr, nullptr, [] { adapter = new Adapter; });
      return new Adapter;
    }();
    return *adapter;
  }

  [[nodiscard]] bool is_watching() const { return watching_; }

  void watch(std::vector<std::string> candidates) {
    guarded([&] {
      candidates_ = std::move(candidates);
      watching_ = true;
      Recorder::get().connect(*this);
      update();
    });
  }

  void set_pause(const std::string& reason) {
    guarded([&] {
      pause_reason_ = reason;
      if (!reason.empty() && attached_) collect_all();
      update();
    });
  }

  void follow() noexcept override {
    guarded([&] { update(); });
  }

  void drain(bool wait) noexcept override {
    guarded([&] {
      if (attached_) wait ? collect_all() : collect(0);
    });
  }

 private:
  template <class Action>
  void guarded(Action action) noexcept {
    const std::lock_guard lock(mutex_);
    try {
      action();
    } catch (const std::exception& error) {
      give_up(error);
    }
  }

  void give_up(const std::exception& error) {
    Recorder::get().add_passing_notice(
        std::string("GPU work is not recorded: ") + error.what() +
        ". Times are the CPU's: those of launching work and of waiting for it.");
    detach(false);
  }

  void update() {
    const DeviceDemand demand = watching_ ? Recorder::get().device_demand() : DeviceDemand::kNone;
    if (!pause_reason_.empty()) {
      detach(false);
      if (demand == DeviceDemand::kNow) Recorder::get().add_passing_notice(pause_reason_);
    } else if (demand == DeviceDemand::kNone) {
      detach(true);
    } else {
      if (demand == DeviceDemand::kNow && !attached_) attach();
      // Work that is in flight when a window closes is still reported.
      if (!attached_) return;
      library_->check(set_enabled(demand == DeviceDemand::kNow), "record activity");
      start_collector();
    }
  }

  void attach() {
    if (!library_) {
      library_ = std::make_unique<Library>(Library::load(candidates_));
      decoder_ = std::make_unique<Decoder>(*library_);
    }
    const Result result = library_->subscribe(&subscriber_, finalize_if_asked, this);
    if (result != kSuccess) subscriber_ = nullptr;
    if (result == kHasSubscriber && !has_kineto_run()) {
      throw std::runtime_error(
          "another tool, such as Nsight, has CUPTI, which serves one at a time");
    }
    if (result != kHasSubscriber) library_->check(result, "start");
    attached_ = true;
    library_->thread_id_type(&outer_thread_ids_);
    library_->check(library_->set_thread_id_type(kSystemThreadIds), "use the system's thread ids");
    library_->check(library_->register_buffers(lend_buffer, take_buffer), "take buffers");
    decoder_->restart_clock();
  }

  /// Returns the first failure, having tried everything.
  Result set_enabled(bool on) {
    if (std::exchange(enabled_, on) == on) return kSuccess;
    Result failure = kSuccess;
    const auto set_kind = [&](RecordKind kind) {
      const Result result = (on ? library_->enable : library_->disable)(kind);
      if (failure == kSuccess && on && kind != RecordKind::kPeerCopy) failure = result;
    };
    for (const RecordKind kind : kWorkKinds) set_kind(kind);
    for (const Domain domain : {Domain::kRuntime, Domain::kDriver}) {
      const bool is_runtime = domain == Domain::kRuntime;
      const auto set_call =
          is_runtime ? library_->enable_runtime_call : library_->enable_driver_call;
      if (set_call == nullptr) {
        set_kind(is_runtime ? RecordKind::kRuntimeCall : RecordKind::kDriverCall);
        continue;
      }
      for (const auto& entry : decoder_->calls_of(domain)) set_call(entry.first, on ? 1 : 0);
    }
    return failure;
  }

  void collect(uint32_t flush_flags) {
    const Result flushed = library_->flush(flush_flags);
    size_t dropped = 0;
    library_->dropped_records(nullptr, 0, &dropped);
    std::vector<Buffers::Filled> filled = buffers_.take_filled();
    decoder_->catch_up();
    if (dropped != 0 || !filled.empty()) Recorder::get().note_device_records(dropped);
    for (Buffers::Filled& buffer : filled) {
      if (const uint64_t unusable = decoder_->decode(buffer.data(), buffer.used_bytes)) {
        Recorder::get().note_device_records(unusable);
      }
      buffers_.recycle(std::move(buffer));
    }
    library_->check(flushed, "hand its records over");
  }

  void collect_all() {
    const uint64_t loans = buffers_.loans();
    const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtStop;
    for (collect(0); buffers_.is_any_out(loans); collect(0)) {
      if (std::chrono::steady_clock::now() > deadline) return collect(kForcedFlush);
      std::this_thread::sleep_for(1ms);
    }
  }

  void detach(bool may_finalize) noexcept {
    if (!std::exchange(attached_, false)) return;
    set_enabled(false);
    library_->flush(kForcedFlush);  // So that the next tool is handed none of our buffers.
    buffers_.take_filled();
    decoder_->close_files();
    library_->set_thread_id_type(outer_thread_ids_);
    if (subscriber_ == nullptr) return;
    // Launches stay slower until CUPTI is finalised, which is safe only as a driver call returns.
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    const bool is_refused = std::getenv("OPSCOPE_KEEP_CUPTI") != nullptr;
    if (may_finalize && !is_refused && library_->version >= kFinalizesWithGraphs &&
        !has_kineto_run()) {
      finalizer_ = std::this_thread::get_id();
      library_->enable_domain(1, subscriber_, Domain::kDriver);
      call_driver();
      finalizer_ = std::thread::id();
    }
    if (subscriber_ != nullptr) library_->unsubscribe(std::exchange(subscriber_, nullptr));
  }

  static void finalize_if_asked(void* self, Domain /*domain*/, uint32_t /*callback*/,
                                const void* data) {
    auto& adapter = *static_cast<Adapter*>(self);
    if (adapter.finalizer_ != std::this_thread::get_id() ||
        *static_cast<const uint32_t*>(data) != kApiExit)
      return;
    adapter.finalizer_ = std::thread::id();
    adapter.library_->unsubscribe(std::exchange(adapter.subscriber_, nullptr));
    adapter.library_->finalize();
  }

  static void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) noexcept {
    *most_records = 0;
    try {
      *buffer = get().buffers_.lend();
      *bytes = Buffers::kBytes;
    } catch (const std::exception&) {
      *buffer = nullptr;  // CUPTI counts what it then drops.
      *bytes = 0;
    }
  }

  static void take_buffer(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
                          size_t used) noexcept {
    if (get().buffers_.take_back(buffer, used) >= kBuffersThatWakeTheDecoder)
      get().wake_.notify_one();
  }

  /// The thread ends by itself once it has nothing to do, so nobody waits for it.
  void start_collector() {
    if (has_collector_) return;
    std::thread([this] {
      sigset_t all;  // The program's signals are for the program's threads.
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      pthread_setname_np(pthread_self(), "opscope-gpu");
      std::unique_lock lock(mutex_);
      // With no session the process may be exiting, and CUPTI with it.
      while (wake_.wait_for(lock, kFlushPeriod), attached_ && Recorder::is_active()) {
        try {
          collect(0);
        } catch (const std::exception& error) {
          give_up(error);
        }
      }
      has_collector_ = false;
    }).detach();
    has_collector_ = true;
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> watching_ = false;
  std::atomic<std::thread::id> finalizer_;
  std::vector<std::string> candidates_;
  std::string pause_reason_;
  std::unique_ptr<Library> library_;
  std::unique_ptr<Decoder> decoder_;
  Buffers buffers_;
  void* subscriber_ = nullptr;
  uint32_t outer_thread_ids_ = 0;
  bool attached_ = false;
  bool enabled_ = false;
  bool has_collector_ = false;
};

}  // namespace

void watch(std::vector<std::string> candidates) { Adapter::get().watch(std::move(candidates)); }

void watch_if_cuda_is_initialized() {
  // Looking for a library that is not loaded searches the disk.
  thread_local std::chrono::steady_clock::time_point next_look;
  if (Adapter::get().is_watching() || std::chrono::steady_clock::now() < next_look) return;
  next_look = std::chrono::steady_clock::now() + 10ms;
  if (is_cuda_initialized()) watch({"libcupti.so.13", "libcupti.so.12"});
}

void pause(const std::string& reason) { Adapter::get().set_pause(reason); }

void resume() { Adapter::get().set_pause({}); }

}  // namespace opscope::cupti
