// The process-wide recorder: starts and stops sessions, counts steps, and survives fork.
// Sessions may overlap; each gets every event that its own level and window admit.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "record/definitions.h"
#include "record/devices.h"
#include "record/engine.h"
#include "record/folder.h"
#include "record/session.h"

namespace opscope::record {

/// Stays the same in a forked child, where it names the child's own session.
enum class SessionId : uint64_t {};

/// What a thread needs to write, as of one generation.
struct RecorderState {
  uint64_t generation = 0;
  uint64_t names_version = 0;  // A name cache filled under another is stale.
  std::vector<std::shared_ptr<Session>> sessions;
  const Engine* engine = nullptr;
};

/// The sessions that want samples of Python.
struct SampledSessions {
  // The highest of any, with those that have no file yet.
  uint32_t rate = 0;
  uint32_t fixed_rate = 0;
  std::vector<std::shared_ptr<Session>> sessions;
};

/// Lock order: this lock, then a file's. Nothing here calls Python, so the GIL may be held.
class Recorder {
 public:
  /// Never destroyed: callbacks may fire while the process exits.
  static Recorder& get();

  /// Changes whenever threads must attach again: with the sessions, and with their levels.
  static uint64_t generation() { return generation_.load(std::memory_order_acquire); }
  /// Changes whenever the numbers of names and modules start again.
  static uint64_t epoch() { return epoch_.load(std::memory_order_acquire); }
  static uint64_t sessions_opened() { return sessions_opened_.load(std::memory_order_relaxed); }
  static bool is_active() { return active_.load(std::memory_order_relaxed); }

  void connect(ConnectEngine connect);
  /// Null until it is connected.
  [[nodiscard]] const Engine* engine();

  /// The adapter is never destroyed. A forked child has none.
  void connect(DeviceAdapter& devices) { devices_ = &devices; }
  [[nodiscard]] DeviceDemand device_demand() const {
    return sessions_awaiting_devices_ != 0 ? DeviceDemand::kNow : device_demand_.load();
  }
  [[nodiscard]] bool is_recording_memory() const { return engine_memory_; }
  /// Adds to a count in the sessions that record devices, and marks them as having some.
  void note_device_records(uint64_t dropped);

  /// Throws if the file cannot be created.
  SessionId start(const Options& options);
  /// The same, but the file is created at the first event, or by open_deferred().
  void start_deferred(const Options& options);
  void open_deferred();
  /// Whether the files of child processes count as those of this one's workers. They do by default.
  void set_owns_children(bool owns) { owns_children_ = owns; }
  /// The same after a FolderClaim on `options.folder`, which is set to the folder that was chosen.
  /// The trace's own lock then keeps other jobs out, so the claim stays only for a job's other
  /// members to find. A rank's stays until its next one: it must not matter which is quicker.
  SessionId claim_and_start(Options& options, bool force, const Job& job);
  void stop(SessionId id);
  /// For the end of the process.
  void stop_all();
  /// The options with which a spawned process joins the sessions.
  std::vector<Options> options_for_children();

  /// An empty `kind` leaves it to what ran in the step.
  void end_step(SessionId id, uint64_t samples, std::string_view kind = {});
  void optimizer_created(const void* optimizer);
  void optimizer_stepped(const void* optimizer);
  void optimizer_destroyed(const void* optimizer);
  void root_returned(RootCall call);
  /// A root call with gradients begins.
  void training_may_begin();
  /// A backward pass begins.
  void note_training();

  void write_costs(Session& session);
  /// As CostMeter has it, or zeros if the session has ended.
  ByCost mean_timed_ns(SessionId id);

  /// Written into the sessions that are running and those that start later.
  void set_property(format::Property property, uint64_t number, const std::string& text = {});
  void add_notice(const std::string& text);
  /// The same for the sessions that are running alone.
  void add_passing_notice(const std::string& text);
  /// For the sessions that are running. The text is as format::Property::kSettings has it.
  void add_settings(const std::string& text);

  NameId intern(std::string_view text);
  ModuleId new_module();
  void define_module(const ModuleDefinition& module);
  /// Call before a session first uses a module that is older than it.
  void require_module(ModuleId module);
  ContextId define_context(Session& session, const ContextKey& key);
  void define_region(Session& session, const Region& region);
  void define_call_sites(Session& session, const CallSites& graph);

  /// It creates no file.
  SampledSessions sampled_sessions();
  template <class Record>
  void define(Session& session, const Record& record, std::string_view text = {}) {
    const std::lock_guard held(mutex_);
    session.define(record, text);
  }

  /// Makes threads forget the names that they know by address, since one has been freed.
  static void forget_addresses() {
    ++names_version_;
    ++generation_;
  }

  RecorderState attach();
  /// True if the follower's step state changed.
  bool follow_leader(Session& session);

 private:
  struct Value {
    uint64_t number;
    std::string text;
  };

  struct Claim {
    std::unique_ptr<FolderClaim> claim;
    bool outlasts_session;
  };

  Recorder();
  std::unique_lock<std::mutex> lock();
  [[nodiscard]] Options options_of_child(const Session& parent) const;
  void open_session(SessionId id, const Options& options);
  void sessions_changed();
  void update_engine();
  void keep_notice(const std::string& text);
  void notify_devices();
  SessionId add_session(const Options& options);
  Session::Intern locked_intern();
  template <class EndStep>
  void end_steps(EndStep end_step);
  void record_root_call(Session& session, const RootCall& call, const CallClass* prefill);
  template <class Predicate>
  void stop_where(Predicate is_stopping);
  void after_fork_in_child();

  static inline std::atomic<uint64_t> generation_{1};
  static inline std::atomic<uint64_t> epoch_{1};
  static inline std::atomic<uint64_t> names_version_{1};
  static inline std::atomic<uint64_t> sessions_opened_{0};
  static inline std::atomic<bool> active_{false};

  std::mutex mutex_;
  const Engine* engine_ = nullptr;
  format::Level engine_level_ = format::Level::kOff;
  std::atomic<bool> engine_memory_ = false;
  std::atomic<DeviceAdapter*> devices_ = nullptr;
  std::atomic<DeviceDemand> device_demand_ = DeviceDemand::kNone;
  std::atomic<int> sessions_awaiting_devices_ = 0;
  uint64_t last_id_ = 0;
  std::vector<SessionId> ids_;  // Of `sessions_`, in the same order.
  std::vector<std::shared_ptr<Session>> sessions_;
  // A forked child opens its files at its first event, so that fork and exec leaves none.
  std::map<SessionId, Options> inherited_;
  std::map<SessionId, Claim> claims_;
  std::map<const void*, uint64_t> optimizers_;  // When each was made, in `optimizer_events_`.
  uint64_t optimizer_events_ = 0;
  std::atomic<bool> owns_children_ = true;
  std::atomic<bool> has_provisional_level_ = false;
  Definitions definitions_;
  std::map<format::Property, Value> properties_;
  std::vector<std::string> notices_;
};

}  // namespace opscope::record
