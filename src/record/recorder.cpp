#include "record/recorder.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "record/cost.h"
#include "record/events.h"
#include "record/standard_error.h"

namespace opscope::record {
namespace {

using format::Level;
using format::Property;
using format::StepSource;

bool passes_on(const Session& session) {
  return session.options().inherited && !session.step_state().ended;
}

}  // namespace

Recorder& Recorder::get() {
  static auto* const recorder = new Recorder;
  return *recorder;
}

Recorder::Recorder() {
  properties_[Property::kRole] = {0, "main"};
  properties_[Property::kNoEngine] = {1, {}};
  properties_[Property::kModuleCostPs] = {estimate_module_cost_ps(), {}};
  // Holding the lock across fork keeps the child from inheriting a half-made registration.
  pthread_atfork(
      [] {
        get().mutex_.lock();
        if (get().engine_ != nullptr) get().engine_->before_fork();
      },
      [] { get().mutex_.unlock(); },
      [] {
        get().after_fork_in_child();
        get().mutex_.unlock();
      });
}

Options Recorder::options_of_child(const Session& parent) const {
  Options options = parent.options();
  options.leader = parent.path();
  if (owns_children_) options.owner = parent.owner_of_children();
  return options;
}

void Recorder::after_fork_in_child() {
  forget_thread();
  devices_ = nullptr;
  sessions_awaiting_devices_ = 0;
  for (const auto& entry : std::exchange(claims_, {})) entry.second.claim->disown();
  for (size_t i = 0; i < sessions_.size(); ++i) {
    if (passes_on(*sessions_[i])) inherited_[ids_[i]] = options_of_child(*sessions_[i]);
    sessions_[i]->disown();
  }
  format::forget_mappings();
  // Leaked: their mappings are gone, and their locks may be held by threads that are too.
  if (!sessions_.empty()) new std::vector(std::move(sessions_));
  sessions_.clear();
  ids_.clear();
  properties_[Property::kRole] = {0, "child"};
  sessions_changed();
}

std::unique_lock<std::mutex> Recorder::lock() {
  std::unique_lock lock(mutex_);
  if (inherited_.empty()) return lock;
  for (const auto& [id, options] : std::exchange(inherited_, {})) {
    try {
      open_session(id, options);
    } catch (const std::exception& error) {
      warn("warning: process " + std::to_string(getpid()) + " is not recorded: " + error.what());
    }
  }
  sessions_changed();
  return lock;
}

void Recorder::connect(ConnectEngine connect) {
  if (engine() != nullptr) return;
  const Engine* engine = connect(&engine_events());
  const uint64_t operator_cost_ps = estimate_operator_cost_ps(*engine);
  set_property(Property::kOperatorCostPs, operator_cost_ps);
  set_property(Property::kNodeCostPs, estimate_node_cost_ps(operator_cost_ps));
  set_property(Property::kNoEngine, 0);
  const auto held = lock();
  engine_ = engine;
  sessions_changed();
}

const Engine* Recorder::engine() {
  const std::lock_guard held(mutex_);
  return engine_;
}

void Recorder::open_session(SessionId id, const Options& options) {
  auto session = std::make_shared<Session>(options, definitions_.last_module());
  for (const auto& [key, value] : properties_) session->set_property(key, value.number, value.text);
  for (const std::string& notice : notices_) session->add_notice(notice);
  session->make_room_among_workers();
  ++names_version_;  // Its file lacks the names that threads have cached.
  ++sessions_opened_;
  ids_.push_back(id);
  sessions_.push_back(std::move(session));
}

void Recorder::sessions_changed() {
  const bool active = !sessions_.empty() || !inherited_.empty();
  if (active_.exchange(active) && !active) {
    definitions_ = {};
    ++epoch_;
  }
  ++generation_;
  update_engine();
}

void Recorder::update_engine() {
  Level level = Level::kOff;
  bool memory = false;
  DeviceDemand demand = DeviceDemand::kNone;
  for (const auto& session : sessions_) {
    level = std::max(level, session->engine_level());
    memory |= session->options().memory;
    if (!session->options().devices) continue;
    demand = std::max(
        demand, session->engine_level() == Level::kOff ? DeviceDemand::kLater : DeviceDemand::kNow);
  }
  device_demand_ = demand;
  for (const auto& entry : inherited_) {
    level = std::max(level, entry.second.level);
    memory |= entry.second.memory;
  }
  if (engine_ == nullptr) return;
  if (level == Level::kSteps) level = Level::kOff;
  if (level != engine_level_ && engine_->set_level(level)) engine_level_ = level;
  if (level > engine_level_) {
    keep_notice(
        "A forked process lacks some operators and backward times: at the fork, another thread "
        "held torch's lock on its callbacks.");
  }
  if (engine_memory_.exchange(memory) != memory) engine_->set_memory(memory);
}

void Recorder::notify_devices() {
  if (DeviceAdapter* devices = devices_) devices->follow();
}

SessionId Recorder::add_session(const Options& options) {
  if (DeviceAdapter* devices = devices_) devices->drain(false);
  const auto held = lock();
  const auto id = static_cast<SessionId>(++last_id_);
  open_session(id, options);
  sessions_changed();
  return id;
}

// Attaching to a device is slow, so it comes before the session's clock starts.
SessionId Recorder::start(const Options& options) {
  const int awaits = options.devices && options.steps.first == 0 ? 1 : 0;
  const auto await_devices = [this](int change) {
    sessions_awaiting_devices_ += change;
    notify_devices();
  };
  await_devices(awaits);
  try {
    const SessionId id = add_session(options);
    await_devices(-awaits);
    return id;
  } catch (const std::exception&) {
    await_devices(-awaits);
    throw;
  }
}

void Recorder::start_deferred(const Options& options) {
  const std::lock_guard held(mutex_);
  inherited_[static_cast<SessionId>(++last_id_)] = options;
  sessions_changed();
}

void Recorder::open_deferred() {
  lock();
  notify_devices();
}

SessionId Recorder::claim_and_start(Options& options, bool force, const Job& job) {
  std::unique_lock held(mutex_);
  std::erase_if(claims_, [&](const auto& entry) { return !std::ranges::count(ids_, entry.first); });
  held.unlock();
  auto claim = std::make_unique<FolderClaim>(options.folder, force, job);
  options.folder = claim->folder();
  const SessionId id = start(options);
  if (job.name.empty() && !job.is_rank) return id;
  held.lock();
  claims_[id] = {std::move(claim), job.is_rank};
  return id;
}

template <class Predicate>
void Recorder::stop_where(Predicate is_stopping) {
  if (DeviceAdapter* devices = devices_) devices->drain(true);
  const std::lock_guard held(mutex_);
  std::erase_if(inherited_, [&](const auto& entry) { return is_stopping(entry.first); });
  for (auto index = std::ssize(ids_) - 1; index >= 0; --index) {
    if (!is_stopping(ids_[index])) continue;
    detach_thread(*sessions_[index]);
    sessions_[index]->stop();
    sessions_.erase(sessions_.begin() + index);
    ids_.erase(ids_.begin() + index);
  }
  std::erase_if(claims_, [&](const auto& entry) {
    return is_stopping(entry.first) && !entry.second.outlasts_session;
  });
  sessions_changed();
}

void Recorder::stop(SessionId id) {
  stop_where([id](SessionId other) { return other == id; });
  notify_devices();
}

void Recorder::stop_all() {
  stop_where([](SessionId) { return true; });
  const std::lock_guard held(mutex_);
  claims_.clear();
}

std::vector<Options> Recorder::options_for_children() {
  const std::lock_guard held(mutex_);
  std::vector<Options> all;
  for (const auto& entry : inherited_) all.push_back(entry.second);
  for (const auto& session : sessions_) {
    if (passes_on(*session)) all.push_back(options_of_child(*session));
  }
  return all;
}

void Recorder::set_property(Property property, uint64_t number, const std::string& text) {
  const std::lock_guard held(mutex_);
  properties_[property] = {number, text};
  for (const auto& session : sessions_) session->set_property(property, number, text);
}

void Recorder::add_notice(const std::string& text) {
  const std::lock_guard held(mutex_);
  keep_notice(text);
}

void Recorder::keep_notice(const std::string& text) {
  if (std::find(notices_.begin(), notices_.end(), text) != notices_.end()) return;
  notices_.push_back(text);
  warn("warning: " + text);
  for (const auto& session : sessions_) session->add_notice(text);
}

void Recorder::add_passing_notice(const std::string& text) {
  const std::lock_guard held(mutex_);
  bool is_news = false;
  for (const auto& session : sessions_) is_news |= session->add_notice(text);
  if (is_news) warn("warning: " + text);
}

void Recorder::add_settings(const std::string& text) {
  const auto held = lock();
  for (const auto& session : sessions_) session->add_settings(text);
}

void Recorder::note_device_records(uint64_t dropped) {
  const std::lock_guard held(mutex_);
  for (const auto& session : sessions_) {
    if (session->options().devices) session->note_device_records(dropped);
  }
}

NameId Recorder::intern(std::string_view text) {
  const auto held = lock();
  return definitions_.intern(text, sessions_);
}

ModuleId Recorder::new_module() {
  const auto held = lock();
  return definitions_.new_module();
}

void Recorder::define_module(const ModuleDefinition& module) {
  const auto held = lock();
  definitions_.define_module(module, sessions_);
}

void Recorder::require_module(ModuleId module) {
  const auto held = lock();
  for (const auto& session : sessions_) definitions_.require_module(module, *session);
}

ContextId Recorder::define_context(Session& session, const ContextKey& key) {
  const auto held = lock();
  return session.define_context(key);
}

Session::Intern Recorder::locked_intern() {
  return [this](const std::string& text) {
    return text.empty() ? NameId() : definitions_.intern(text, sessions_);
  };
}

void Recorder::define_region(Session& session, const Region& region) {
  const auto held = lock();
  definitions_.require_module(region.wrappers, session);
  for (const Region::Layer& layer : region.layers) {
    definitions_.require_module(layer.module, session);
  }
  session.define_region(region, locked_intern());
}

void Recorder::define_call_sites(Session& session, const CallSites& graph) {
  const auto held = lock();
  session.define_call_sites(graph, locked_intern());
}

SampledSessions Recorder::sampled_sessions() {
  const std::lock_guard held(mutex_);
  SampledSessions sampled;
  const auto note_rate = [&sampled](const Options& options) {
    sampled.rate = std::max(sampled.rate, options.python_rate);
    if (!options.python_rate_adapts)
      sampled.fixed_rate = std::max(sampled.fixed_rate, options.python_rate);
  };
  for (const auto& entry : inherited_) note_rate(entry.second);
  for (const auto& session : sessions_) {
    if (session->options().python_rate == 0 || session->step_state().ended) continue;
    note_rate(session->options());
    sampled.sessions.push_back(session);
  }
  return sampled;
}

RecorderState Recorder::attach() {
  const auto held = lock();
  return {generation(), names_version_, sessions_, engine_};
}

bool Recorder::follow_leader(Session& session) {
  const auto held = lock();
  const bool changed = session.follow_leader();
  update_engine();
  return changed;
}

}  // namespace opscope::record
