#include "record/session.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "format/write_error.h"
#include "record/clock.h"
#include "record/job.h"
#include "record/standard_error.h"

namespace opscope::record {
namespace {

using format::Level;
using format::StepSource;
using format::StepState;

constexpr size_t kDefinitionChunkBytes = size_t{16} << 10U;
// Bounds memory and the file where a program keeps making modules. A reader then skips no steps.
constexpr size_t kMostContexts = size_t{1} << 16U;
constexpr size_t kMostCallClasses = 4096;
constexpr size_t kMostNamedKinds = 256;
// After so many, provisional steps are taken for a job's own, which a budget must hold for too.
constexpr uint64_t kMostStepsAtDefiniteLevel = 64;

format::StartInfo make_start_info(const Options& options) {
  const Clock& clock = Clock::get();
  format::StartInfo start_info;
  start_info.pid = static_cast<uint32_t>(getpid());
  start_info.parent_pid = static_cast<uint32_t>(getppid());
  start_info.clock = clock.kind;
  start_info.level = options.level;
  start_info.first_step = options.steps.first;
  start_info.end_step = options.steps.end;
  start_info.every = options.every;
  start_info.budget_ppm = options.budget_ppm;
  start_info.keep_bytes = options.keep_bytes;
  start_info.calibration = clock.calibration;
  start_info.start = clock.read_pair();
  start_info.start_unix_ns = read_clock_ns(CLOCK_REALTIME);
  return start_info;
}

}  // namespace

Session::Session(Options options, ModuleId last_older_module)
    : options_(std::move(options)), last_older_module_(last_older_module) {
  validate(options_);
  request_.unix_ns = read_clock_ns(CLOCK_REALTIME);
  options_.folder = std::filesystem::absolute(options_.folder);
  open_file();
  if (!options_.leader.empty() && leader_.emplace(options_.leader, false).get() != nullptr) {
    leader_word_ = &leader_->get()->step_state;
  }
  // A network file system would write back the whole of a header that another host changed.
  if (is_from_this_host(options_.owner)) {
    workers_.emplace(options_.owner);
    guarded([&] { file_->publish_owner(workers_->owner_id()); });
  }
  const StepSource source = leader_word_ != nullptr ? StepSource::kParent : StepSource::kAutomatic;
  if (options_.budget_ppm != 0) budget_.emplace(options_.budget_ppm * 1e-6);
  set_step_state(definite_state_ = state_of(0, source));
  set_property(format::Property::kStepSource, static_cast<uint64_t>(source));
  set_property(format::Property::kDefinesContexts, 1);
  set_property(format::Property::kPageFaultPs, page_fault_ps_);
  if (options_.memory) set_property(format::Property::kHasMemory, 1);
}

Session::~Session() { stop(); }

void Session::open_file() {
  const std::string stem = host_name() + "-" + std::to_string(getpid());
  for (int attempt = 1; !file_; ++attempt) {  // Process ids repeat, and survive exec.
    path_ = options_.folder / (attempt == 1 ? stem : stem + "-" + std::to_string(attempt));
    path_ += format::kFileExtension;
    try {
      file_ = std::make_unique<format::FileWriter>(
          path_, make_start_info(options_),
          format::FileWriter::Settings{options_.try_mapping, options_.is_temporary});
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::file_exists) continue;
      throw std::system_error(error.code(), "cannot record into " + options_.folder.string());
    }
  }
}

void Session::make_room_among_workers() {
  has_started_ = true;
  if (workers_) guarded([&] { workers_->drop_oldest(options_.keep_bytes); });
}

// A rank's workers inherit its number, and never join a process group themselves.
void Session::note_rank(uint64_t rank) {
  guarded([&] { file_->publish_rank(rank); });
  if (!workers_ || (!has_started_ && workers_->owner_has_rank(rank))) return;
  workers_->leave();
  guarded([&] { file_->publish_owner(0); });
}

template <class Action>
void Session::guarded(Action action) noexcept {
  const int program_errno = errno;
  int error_number = 0;
  try {
    action();
    if (workers_) workers_->note_own_size(file_->file_bytes());
  } catch (const std::system_error& error) {
    error_number = error.code().value();
  } catch (const std::exception&) {
    error_number = ENOMEM;
  }
  if (error_number != 0 && !over_.exchange(true)) {
    leader_word_ = nullptr;
    step_state_ = StepState{step_state().step, Level::kOff, step_state().source, true}.pack();
    file_->close(format::Ending::kWriteError, error_number, Clock::get().read_pair());
    warn("warning: recording stopped, since " + path_.string() +
         " cannot be written: " + format::describe_write_error(error_number) +
         ". The program goes on, and whatever is left in the file can be read.");
  }
  errno = program_errno;
}

void Session::finish_chunk(std::unique_ptr<format::Chunk> chunk) noexcept {
  if (!chunk) return;
  guarded([&] { file_->finish_chunk(std::move(chunk), read_ticks(Clock::get().kind)); });
}

void Session::replace_chunk(std::unique_ptr<format::Chunk>& chunk, format::ChunkHeader header,
                            size_t wanted_bytes, size_t needed_bytes) noexcept {
  header.step_state = step_state_.load(std::memory_order_relaxed);
  bool is_exchanged = false;
  guarded(
      [&] { is_exchanged = file_->exchange_for_spare(chunk, header, wanted_bytes, needed_bytes); });
  if (is_exchanged) return;
  finish_chunk(std::move(chunk));
  if (over_) return;
  guarded([&] { chunk = file_->open_chunk(header, wanted_bytes, needed_bytes); });
}

void Session::request_spare_chunk(size_t wanted_bytes) noexcept {
  guarded([&] { file_->request_spare(wanted_bytes); });
}

void Session::prepare_spare_chunk() noexcept {
  guarded([&] { file_->prepare_spare(); });
}

void Session::flush_chunk(const format::Chunk& chunk) noexcept {
  guarded([&] { file_->flush_chunk(chunk); });
}

bool Session::make_room_for_definition(size_t text_bytes) {
  if (over_) return false;
  if (!definitions_ || !definitions_->appender().has_room(text_bytes)) {
    replace_chunk(definitions_, {.index = definition_chunks_++, .opened = Clock::get().read_pair()},
                  kDefinitionChunkBytes,
                  sizeof(format::ChunkHeader) + format::kMaxRecordBytes + text_bytes + 1);
  }
  return definitions_ != nullptr;
}

void Session::define_name(NameId id, std::string_view text) {
  define(format::NameRecord{id}, text);
}

void Session::define_module(const ModuleDefinition& module) {
  define(format::ModuleDefinitionRecord{module.id, module.type, module.parent, module.attribute,
                                        module.wraps, module.flags});
}

ContextId Session::define_context(const ContextKey& key) {
  if (const auto found = contexts_.find(key); found != contexts_.end()) return found->second;
  if (contexts_.size() == kMostContexts) {
    if (defines_contexts_.exchange(false)) set_property(format::Property::kDefinesContexts, 0);
    return ContextId::kUndefined;
  }
  const auto id = static_cast<ContextId>(contexts_.size() + 1);
  contexts_.emplace(key, id);
  define(format::ContextDefinitionRecord{id, key.caller, key.module, key.method});
  return id;
}

void Session::define_region(const Region& region, const Intern& intern) {
  if (!regions_and_graphs_.insert(region.id).second) return;
  define(format::RegionDefinitionRecord{region.id, region.wrappers, region.is_entry,
                                        intern(region.resumes), intern(region.ends_with)});
  for (uint32_t number = 0; const Region::Layer& layer : region.layers) {
    define(format::LayerDefinitionRecord{region.id, layer.caller, layer.module});
    ++number;
    for (const uint64_t address : layer.parameters) {
      define(format::ParameterDefinitionRecord{region.id, number, address});
    }
  }
}

void Session::define_call_sites(const CallSites& graph, const Intern& intern) {
  if (!regions_and_graphs_.insert(graph.first_id).second) return;
  for (uint64_t id = graph.first_id; const CallSite& site : graph.sites) {
    define(format::CallSiteDefinitionRecord{id, intern(site.sources), intern(site.kernel),
                                            intern(site.operators)});
    for (const auto& [layer, weight] : site.shares) {
      define(format::ShareDefinitionRecord{id, layer, weight});
    }
    ++id;
  }
}

uint32_t Session::define_call_class(const CallClass& call_class, uint8_t learned_flags) {
  if (call_classes_.size() == kMostCallClasses && !call_classes_.contains(call_class)) return 0;
  const auto [found, is_new] = call_classes_.try_emplace(
      call_class, format::CallClassRecord{call_classes_.size() + 1, call_class.module,
                                          call_class.method, call_class.flags});
  format::CallClassRecord& record = found->second;
  if (is_new || (learned_flags & ~record.flags) != 0) {
    record.flags.value |= learned_flags;
    define(record);
  }
  return static_cast<uint32_t>(record.id);
}

NameId Session::define_kind(NameId name) {
  if (kinds_.size() < kMostNamedKinds && kinds_.insert(name).second) {
    define(format::NamedKindRecord{name});
  }
  if (kinds_.contains(name)) return name;
  add_notice("Steps were given more than 256 kinds. The later ones go by what ran in them.");
  return {};
}

void Session::set_property(format::Property property, uint64_t number, std::string_view text) {
  define(format::PropertyRecord{property, number}, text);
  if (property == format::Property::kRank) note_rank(number);
}

bool Session::add_notice(const std::string& text) {
  if (!notices_.insert(text).second) return false;
  set_property(format::Property::kNotice, 0, text);
  return true;
}

void Session::add_settings(const std::string& text) {
  constexpr size_t kMostSettings = 128;
  if (settings_.size() < kMostSettings && settings_.insert(text).second) {
    set_property(format::Property::kSettings, 0, text);
  }
}

void Session::note_device_records(uint64_t dropped) {
  if (!dropped_device_records_) set_property(format::Property::kHasDevices, 1);
  dropped_device_records_ = dropped_device_records_.value_or(0) + dropped;
  if (dropped != 0) set_property(format::Property::kDroppedDeviceRecords, *dropped_device_records_);
}

void Session::set_step_state(StepState step_state) {
  if (over_) return;
  step_state_ = step_state.pack();
  guarded([&] { file_->publish(step_state); });
}

void Session::note_training() {
  if (!std::exchange(trains_, true)) set_property(format::Property::kTrains, 1);
}

void Session::note_stepping_thread(bool by_optimizer) {
  static std::atomic<uint64_t> threads = 0;  // The system's ids of threads come back.
  thread_local const uint64_t thread = ++threads;
  const bool is_first = first_stepping_thread_ == 0;
  if (is_first) first_stepping_thread_ = thread;
  has_optimizer_steps_ = by_optimizer || (has_optimizer_steps_ && !is_first);
  const bool are_concurrent = !has_optimizer_steps_ && !is_first &&
                              (has_concurrent_steps_ || thread != first_stepping_thread_);
  if (std::exchange(has_concurrent_steps_, are_concurrent) != are_concurrent) {
    set_property(format::Property::kConcurrentSteps, are_concurrent ? 1 : 0);
  }
}

void Session::measure_machine(const Engine* engine) {
  if (step_state().level == Level::kOff) return;
  if (machine_.measure_if_due(read_ticks(Clock::get().kind))) {
    set_property(format::Property::kCalibrationPs, machine_.mean_ps());
  }
  if (engine != nullptr && !std::exchange(has_torch_threads_, true)) {
    set_property(format::Property::kTorchThreads, static_cast<uint64_t>(engine->threads()));
  }
}

void Session::write_costs() {
  for (const format::CostRecord& record : costs_.records()) define(record);
  for (const format::CostFactorRecord& record : costs_.factors()) define(record);
}

StepState Session::state_of(uint64_t step, StepSource source) const {
  StepState state{step, options_.level_in(step), source};
  if (state.level != Level::kOff && request_.first_step <= step && step < request_.end_step) {
    return {step, request_.level, source};
  }
  if (!budget_ || state.level == Level::kOff) return state;
  const StepChoice choice = budget_->choose(step - options_.steps.first);
  if (choice == StepChoice::kPhasesOnly) state.level = Level::kSteps;
  state.is_sample = choice == StepChoice::kSample;
  return state;
}

void Session::charge_budget(uint64_t next_step) {
  const Level level = step_state().level;
  if (!budget_ || level == Level::kOff || next_step < options_.steps.first) return;
  const Clock& clock = Clock::get();
  const uint64_t now_ticks = std::max(read_ticks(clock.kind), charged_until_ticks_);
  const uint64_t since_ticks = std::exchange(charged_until_ticks_, now_ticks);
  const double added_ns = static_cast<double>(costs_.take_added_ns());
  const auto sampler_ns = static_cast<double>(costs_.take_sampler_ns());
  if (since_ticks == 0) return;
  budget_->end_step(level > Level::kSteps,
                    static_cast<double>(now_ticks - since_ticks) / clock.ticks_per_ns, added_ns,
                    sampler_ns, next_step - options_.steps.first);
}

void Session::look_for_level_request() {
  const Clock& clock = Clock::get();
  const uint64_t now_ticks = read_ticks(clock.kind);
  if (now_ticks < next_look_ticks_) return;
  next_look_ticks_ = now_ticks + static_cast<uint64_t>(kLevelRequestPauseNs * clock.ticks_per_ns);
  guarded([this] {
    const std::optional<LevelRequest> request = read_level_request(options_.folder);
    if (!request || request->unix_ns <= request_.unix_ns) return;
    request_ = *request;
    set_property(format::Property::kRaisedLevel, static_cast<uint64_t>(request_.level));
  });
}

format::StepRecord Session::end_step(StepSource source, StepEnd end, bool by_optimizer) {
  look_for_level_request();
  uint64_t definite = step_state().step;
  if (source != step_state().source) {
    definite = 0;  // All that came before was this source's step 0.
    leader_word_ = nullptr;
    first_stepping_thread_ = 0;
    set_property(format::Property::kStepSource, static_cast<uint64_t>(source));
  }
  note_stepping_thread(by_optimizer);
  if (definite + end.steps == options_.steps.first + 1) {
    write_costs();
    costs_.forget_samples();
  }
  if (budget_ && end.steps > kMostStepsAtDefiniteLevel) {
    end.takes_own_level = true;
    end.keeps_definite_level = false;
  }
  if (!end.keeps_definite_level) charge_budget(definite + end.steps);
  StepState next = state_of(definite + end.steps, source);
  if (!end.takes_own_level) next.level = Level::kOff;
  if (end.keeps_definite_level && definite_state_.level >= next.level) {
    next = {next.step, definite_state_.level, source, false, definite_state_.is_sample};
  }
  if (end.is_provisional) {
    set_step_state({definite, next.level, source, false, next.is_sample});
    return {.step_state = next.pack(), .definite_step_plus_one = definite + 1};
  }
  if (end.steps > 1) define(format::ConfirmedStepsRecord{definite});
  set_step_state(definite_state_ = next);
  return {next.pack()};
}

Level Session::engine_level() const {
  if (over_) return Level::kOff;
  const Level level = step_state().level;
  return leader_word_ != nullptr && level != Level::kSteps ? options_.level : level;
}

bool Session::follow_leader() {
  if (!is_behind_leader()) return false;
  // Not through `leader_word_`, which a failed write on another thread clears without the lock.
  followed_ = __atomic_load_n(&leader_->get()->step_state, __ATOMIC_RELAXED);
  const StepState leader = StepState::unpack(followed_);
  if (leader.ended || !leader_->is_intact()) {
    stop();
  } else {
    const Level level = budget_ ? leader.level : options_.level_in(leader.step);
    set_step_state({leader.step, level, StepSource::kParent, false, leader.is_sample});
  }
  return true;
}

void Session::stop() {
  if (!over_) {
    guarded([&] {
      file_->check();
      write_costs();
      set_property(format::Property::kCalibrationPs, machine_.mean_ps());
    });
  }
  const StepState last{step_state().step, Level::kOff, step_state().source, true};
  if (options_.ends_followers) set_step_state(last);
  if (over_.exchange(true)) return;
  leader_word_ = nullptr;
  step_state_ = last.pack();
  file_->close(format::Ending::kStopped, 0, Clock::get().read_pair());
  definitions_.reset();
}

}  // namespace opscope::record
