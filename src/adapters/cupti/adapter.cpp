#include "adapters/cupti/adapter.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "adapters/cupti/buffers.h"
#include "adapters/cupti/decoder.h"
#include "record/events.h"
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

/// It has crashed jobs, so the user must ask for it.
bool wants_finalizing() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* asked = std::getenv("OPSCOPE_FINALIZE_CUPTI");
  const bool keeps = std::getenv("OPSCOPE_KEEP_CUPTI") != nullptr;
  // NOLINTEND(concurrency-mt-unsafe)
  return asked != nullptr && std::string_view(asked) == "1" && !keeps;
}

/// Lock order: `mutex_`, then the recorder's or CUPTI's. CUPTI's callbacks never take `mutex_`, so
/// it is safe to flush under it, and nothing calls CUPTI under the recorder's lock.
class CuptiAdapter final : public record::DeviceAdapter {
 public:
  /// Never destroyed. A forked child cannot use CUDA if its parent had, and starts with a new one.
  static CuptiAdapter& get() {
    static CuptiAdapter* adapter = [] {
      pthread_atfork(nullptr, nullptr, [] { adapter = new CuptiAdapter; });
      return new CuptiAdapter;
    }();
    return *adapter;
  }

  [[nodiscard]] bool is_enabled() const { return is_enabled_; }

  void enable(std::vector<std::string> candidates) {
    run_locked([&] {
      candidates_ = std::move(candidates);
      is_enabled_ = true;
      Recorder::get().connect(*this);
      const uint64_t start_ticks = record::read_ticks(record::Clock::get().kind);
      update();
      if (attached_) record::note_recorder_time(start_ticks);
    });
  }

  void set_pause(const std::string& reason) {
    run_locked([&] {
      pause_reason_ = reason;
      if (!reason.empty() && attached_) collect_all();
      update();
    });
  }

  void follow() noexcept override {
    run_locked([&] { update(); });
  }

  void drain(bool wait) noexcept override {
    run_locked([&] {
      if (attached_) wait ? collect_all() : collect(0);
    });
  }

 private:
  template <class Action>
  void run_locked(Action action) noexcept {
    const std::lock_guard lock(mutex_);
    try {
      action();
    } catch (const std::exception& error) {
      detach_with_warning(error);
    }
  }

  void detach_with_warning(const std::exception& error) {
    Recorder::get().add_passing_notice(
        std::string("GPU work is not recorded: ") + error.what() +
        ". Times are the CPU's: those of launching work and of waiting for it.");
    detach(false);
  }

  void update() {
    const DeviceDemand demand = is_enabled_ ? Recorder::get().device_demand() : DeviceDemand::kNone;
    if (!pause_reason_.empty()) {
      detach(false);
      if (demand == DeviceDemand::kNow) Recorder::get().add_passing_notice(pause_reason_);
    } else if (demand == DeviceDemand::kNone) {
      detach(true);
    } else if (demand == DeviceDemand::kNow) {
      if (!attached_) attach();
      if (!activities_->is_enabled()) {
        counts_ = {};
        activities_->enable();
      }
      start_collector();
    } else if (attached_ && activities_->is_enabled()) {
      collect_all();  // The window's work is still running, and must end while its kinds are on.
      activities_->disable(has_seen_graph_);
    }
  }

  void attach() {
    if (!library_) {
      library_ = std::make_unique<CuptiLibrary>(CuptiLibrary::load(candidates_));
      activities_ = std::make_unique<Activities>(*library_);
      decoder_ = std::make_unique<ActivityDecoder>(*library_, *activities_);
    }
    const Result result = library_->subscribe(&subscriber_, on_callback, this);
    if (result != kSuccess) subscriber_ = nullptr;
    if (result == kHasSubscriber && !has_kineto_run()) {
      throw std::runtime_error(
          "another tool, such as Nsight, has CUPTI, which serves one at a time");
    }
    if (result != kHasSubscriber) library_->check(result, "start");
    attached_ = true;
    library_->thread_id_type(&outer_thread_ids_);
    library_->check(library_->set_thread_id_type(kSystemThreadIds), "use the system's thread ids");
    library_->check(library_->register_buffers(on_buffer_requested, on_buffer_completed),
                    "take buffers");
    decoder_->restart_clock();
    // Without these, a graph's kernels are counted as having no capture.
    if (subscriber_ == nullptr || library_->enable_callback == nullptr ||
        library_->graph_node_id == nullptr)
      return;
    for (const uint32_t callback : {kGraphNodeCreated, kGraphNodeCloned}) {
      library_->enable_callback(1, subscriber_, Domain::kResource, callback);
    }
  }

  void collect(uint32_t flush_flags) {
    const Result flushed = library_->flush(flush_flags);
    size_t dropped = 0;
    library_->dropped_records(nullptr, 0, &dropped);
    std::vector<ActivityBuffers::ActivityBuffer> completed = buffers_.take_completed();
    decoder_->refresh();
    if (dropped != 0 || !completed.empty()) Recorder::get().note_device_records(dropped);
    for (ActivityBuffers::ActivityBuffer& buffer : completed) {
      if (const uint64_t unusable = decoder_->decode(buffer.data(), buffer.used_bytes, counts_)) {
        Recorder::get().note_device_records(unusable);
      }
      buffers_.recycle(std::move(buffer));
    }
    if (counts_.graph_launches != 0) has_seen_graph_ = true;
    library_->check(flushed, "hand its records over");
  }

  void collect_all() {
    const uint64_t request_count = buffers_.request_count();
    const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtStop;
    for (collect(0); buffers_.is_any_incomplete(request_count); collect(0)) {
      if (std::chrono::steady_clock::now() > deadline) return collect(kForcedFlush);
      std::this_thread::sleep_for(1ms);
    }
    if (counts_.work != 0) check_launches();
    if (counts_.graph_launches != 0 && counts_.graph_kernels == 0) {
      Recorder::get().add_passing_notice(
          "CUPTI reported launches of CUDA graphs but none of their kernels, so GPU times are too "
          "low. It does so for graphs that were captured under an earlier profiler.");
    }
  }

  /// A launch's record may come in a later buffer than its work's, so this waits for a period.
  void collect_periodically() {
    const bool had_work = counts_.work != 0;
    collect(0);
    if (had_work && !buffers_.is_any_incomplete(earlier_request_count_)) check_launches();
    if (!had_work) earlier_request_count_ = buffers_.request_count();
  }

  void check_launches() {
    if (counts_.calls != 0 || !activities_->is_enabled()) return;
    Recorder::get().add_passing_notice(
        activities_->stop_choosing_calls()
            ? "CUPTI reported GPU work without the calls that launched it, so that work belongs to "
              "no operator or module. From then on it was asked for every call, which costs more."
            : "CUPTI reports no launches, so GPU work belongs to no operator or module.");
    counts_ = {};
  }

  void detach(bool may_finalize) noexcept {
    if (!std::exchange(attached_, false)) return;
    const bool finalizes = may_finalize && subscriber_ != nullptr && wants_finalizing() &&
                           library_->version >= kFinalizesWithGraphs && !has_kineto_run();
    activities_->disable(has_seen_graph_ && !finalizes);
    library_->flush(kForcedFlush);  // So that the next tool is handed none of our buffers.
    buffers_.take_completed();
    decoder_->close_files();
    library_->set_thread_id_type(outer_thread_ids_);
    // Launches stay slower until CUPTI is finalised, which is safe only as a driver call returns.
    if (finalizes) {
      finalizer_ = std::this_thread::get_id();
      library_->enable_domain(1, subscriber_, Domain::kDriver);
      call_driver();
      finalizer_ = std::thread::id();
    }
    if (subscriber_ != nullptr) library_->unsubscribe(std::exchange(subscriber_, nullptr));
  }

  static void on_callback(void* self, Domain domain, uint32_t callback, const void* data) {
    auto& adapter = *static_cast<CuptiAdapter*>(self);
    if (domain != Domain::kResource) {
      adapter.finalize_if_asked(*static_cast<const uint32_t*>(data));
    } else if (callback == kGraphNodeCreated || callback == kGraphNodeCloned) {
      adapter.note_graph_node(*static_cast<const ResourceData*>(data)->descriptor,
                              callback == kGraphNodeCloned);
    }
  }

  void finalize_if_asked(uint32_t callback_site) {
    if (finalizer_ != std::this_thread::get_id() || callback_site != kApiExit) return;
    finalizer_ = std::thread::id();
    library_->unsubscribe(std::exchange(subscriber_, nullptr));
    library_->finalize();
  }

  /// A captured launch creates a node, on its own thread. Instantiating the graph clones the nodes,
  /// and the kernels of a replay name the clones.
  void note_graph_node(const GraphData& graph, bool is_clone) {
    has_seen_graph_ = true;
    uint64_t node = 0;
    uint64_t original = 0;
    if (library_->graph_node_id(graph.node, &node) == kSuccess &&
        (!is_clone || library_->graph_node_id(graph.original_node, &original) == kSuccess)) {
      record::note_graph_node(node, original);
    }
  }

  static void on_buffer_requested(uint8_t** buffer, size_t* bytes, size_t* most_records) noexcept {
    *most_records = 0;
    try {
      *buffer = get().buffers_.request();
      *bytes = ActivityBuffers::kBytes;
    } catch (const std::exception&) {
      *buffer = nullptr;  // CUPTI counts what it then drops.
      *bytes = 0;
    }
  }

  static void on_buffer_completed(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer,
                                  size_t /*bytes*/, size_t used) noexcept {
    if (get().buffers_.complete(buffer, used) >= kBuffersThatWakeTheDecoder)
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
          collect_periodically();
        } catch (const std::exception& error) {
          detach_with_warning(error);
        }
      }
      has_collector_ = false;
    }).detach();
    has_collector_ = true;
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> is_enabled_ = false;
  std::atomic<bool> has_seen_graph_ = false;
  std::atomic<std::thread::id> finalizer_;
  std::vector<std::string> candidates_;
  std::string pause_reason_;
  std::unique_ptr<CuptiLibrary> library_;
  std::unique_ptr<Activities> activities_;
  std::unique_ptr<ActivityDecoder> decoder_;
  ActivityBuffers buffers_;
  RecordCounts counts_;                 // Since the activities were enabled.
  uint64_t earlier_request_count_ = 0;  // Of buffers, when the first work had come.
  void* subscriber_ = nullptr;
  uint32_t outer_thread_ids_ = 0;
  bool attached_ = false;
  bool has_collector_ = false;
};

}  // namespace

void enable(std::vector<std::string> candidates) {
  CuptiAdapter::get().enable(std::move(candidates));
}

void enable_if_cuda_is_initialized() {
  // Looking for a library that is not loaded searches the disk.
  thread_local std::chrono::steady_clock::time_point next_check;
  if (CuptiAdapter::get().is_enabled() || std::chrono::steady_clock::now() < next_check) return;
  next_check = std::chrono::steady_clock::now() + 10ms;
  if (is_cuda_initialized()) enable({"libcupti.so.13", "libcupti.so.12"});
}

void pause(const std::string& reason) { CuptiAdapter::get().set_pause(reason); }

void resume() { CuptiAdapter::get().set_pause({}); }

}  // namespace opscope::cupti
