#include "record/session.h"

#include <cerrno>
#include <string>
#include <system_error>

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
  set_step_state({0, options_.level_in(0), source});
  set_property(format::Property::kStepSource, static_cast<uint64_t>(source));
  set_property(format::Property::kDefinesContexts, 1);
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
  finish_chunk(std::move(chunk));
  if (over_) return;
  header.step_state = step_state_.load(std::memory_order_relaxed);
  guarded([&] { chunk = file_->open_chunk(header, wanted_bytes, needed_bytes); });
}

template <class Record>
void Session::define(const Record& record, std::string_view text) {
  text = text.substr(0, format::kMaxTextBytes);
  if (over_) return;
  if (!definitions_ || !definitions_->appender().has_room(text.size())) {
    replace_chunk(definitions_, {.index = definition_chunks_++, .opened = Clock::get().read_pair()},
                  kDefinitionChunkBytes,
                  sizeof(format::ChunkHeader) + format::kMaxRecordBytes + text.size() + 1);
  }
  if (!definitions_) return;
  definitions_->appender().append(record, 0, text);
  guarded([&] { file_->flush_chunk(*definitions_); });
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

void Session::set_property(format::Property property, uint64_t number, std::string_view text) {
  define(format::PropertyRecord{property, number}, text);
  if (property == format::Property::kRank) note_rank(number);
}

bool Session::add_notice(const std::string& text) {
  if (!notices_.insert(text).second) return false;
  set_property(format::Property::kNotice, 0, text);
  return true;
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

void Session::end_step(StepSource source) {
  uint64_t step = step_state().step + 1;
  if (source != step_state().source) {
    step = 1;  // All that came before was this source's step 0.
    leader_word_ = nullptr;
    set_property(format::Property::kStepSource, static_cast<uint64_t>(source));
  }
  set_step_state({step, options_.level_in(step), source});
}

bool Session::is_counting_optimizer(const void* optimizer) {
  if (optimizer_ == nullptr) optimizer_ = optimizer;
  return optimizer_ == optimizer;
}

void Session::forget_optimizer(const void* optimizer) {
  if (optimizer_ == optimizer) optimizer_ = nullptr;
}

Level Session::engine_level() const {
  if (over_) return Level::kOff;
  return leader_word_ != nullptr ? options_.level : step_state().level;
}

bool Session::follow_leader() {
  if (!is_behind_leader()) return false;
  // Not through `leader_word_`, which a failed write on another thread clears without the lock.
  followed_ = __atomic_load_n(&leader_->get()->step_state, __ATOMIC_RELAXED);
  const StepState leader = StepState::unpack(followed_);
  if (leader.ended || !leader_->is_intact()) {
    stop();
  } else {
    set_step_state({leader.step, options_.level_in(leader.step), StepSource::kParent});
  }
  return true;
}

void Session::stop() {
  if (!over_) guarded([&] { file_->check(); });
  const StepState last{step_state().step, Level::kOff, step_state().source, true};
  if (options_.ends_followers) set_step_state(last);
  if (over_.exchange(true)) return;
  leader_word_ = nullptr;
  step_state_ = last.pack();
  file_->close(format::Ending::kStopped, 0, Clock::get().read_pair());
  definitions_.reset();
}

}  // namespace opscope::record
