// One recording in one process: its file, its definitions and its count of steps.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>

#include "format/file_writer.h"
#include "record/budget.h"
#include "record/cost.h"
#include "record/id_set.h"
#include "record/level_request.h"
#include "record/machine_speed.h"
#include "record/options.h"
#include "record/regions.h"
#include "record/step_counter.h"
#include "record/worker_files.h"

namespace opscope::record {

struct ContextKey {
  ContextId caller;
  ModuleId module;
  NameId method;

  auto operator<=>(const ContextKey&) const = default;
};

struct ModuleDefinition {
  ModuleId id = ModuleId::kNone;
  NameId type = {};
  ModuleId parent = ModuleId::kNone;
  NameId attribute = {};
  ModuleId wraps = ModuleId::kNone;  // Set for DDP's and torch.compile's wrappers.
  uint8_t flags = 0;                 // format::ModuleFlags

  bool operator==(const ModuleDefinition&) const = default;
};

/// Only the constructor throws. A later failure ends the recording with one warning. Unless a
/// member says otherwise, call it under the recorder's lock.
class Session {
 public:
  /// Modules up to `last_older_module` were numbered before it.
  Session(Options options, ModuleId last_older_module);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// The file of the process whose workers this one's children are.
  [[nodiscard]] const std::filesystem::path& owner_of_children() const {
    return workers_ && workers_->owner_id() != 0 ? options_.owner : path_;
  }
  /// Call once it has the properties that the process started with.
  void make_room_among_workers();

  IdSet<NameId>& used_names() { return used_names_; }
  IdSet<ModuleId>& used_modules() { return used_modules_; }
  void define_name(NameId id, std::string_view text);
  void define_module(const ModuleDefinition& module);
  /// Writes its definition if it is new.
  ContextId define_context(const ContextKey& key);
  /// The same. `learned_flags` are added to those that its definition has. Zero past a limit.
  uint32_t define_call_class(const CallClass& call_class, uint8_t learned_flags = 0);
  /// These two write what is new. `intern` gives a text's name, and zero for an empty one.
  using Intern = std::function<NameId(const std::string&)>;
  void define_region(const Region& region, const Intern& intern);
  void define_call_sites(const CallSites& graph, const Intern& intern);
  /// Returns the name, or zero past a limit.
  NameId define_kind(NameId name);
  void set_property(format::Property property, uint64_t number, std::string_view text = {});

  template <class Record>
  void define(const Record& record, std::string_view text = {}) {
    text = text.substr(0, format::kMaxTextBytes);
    if (!make_room_for_definition(text.size())) return;
    definitions_->appender().append(record, 0, text);
    flush_chunk(*definitions_);
  }

  /// False if it has this one already.
  bool add_notice(const std::string& text);
  /// Each text is written once, up to a limit.
  void add_settings(const std::string& text);
  void note_device_records(uint64_t dropped);

  /// Whether a step from this source counts: the user's own calls override the automatic ones.
  [[nodiscard]] bool accepts(format::StepSource source) const {
    return source >= step_state().source;
  }
  StepCounter& counter() { return counter_; }
  /// Returns the record for it, without the figures of the step that ends.
  format::StepRecord end_step(format::StepSource source, StepEnd end, bool by_optimizer);
  void note_training();
  /// Call when a step has ended. `engine` may be null.
  void measure_machine(const Engine* engine);
  [[nodiscard]] double page_fault_ns() const { return static_cast<double>(page_fault_ps_) / 1000; }
  void write_costs();

  /// The level that the engine must observe. A follower cannot know when its window will open.
  [[nodiscard]] format::Level engine_level() const;
  /// Takes over the leader's step state. False if it had not changed.
  bool follow_leader();

  void stop();
  void disown() { file_->disown(); }

  // These need no lock.
  [[nodiscard]] format::StepState step_state() const {
    return format::StepState::unpack(step_state_.load(std::memory_order_relaxed));
  }
  [[nodiscard]] bool is_behind_leader() const {
    const uint64_t* word = leader_word_.load(std::memory_order_relaxed);
    return word != nullptr &&
           __atomic_load_n(word, __ATOMIC_RELAXED) != followed_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] ModuleId last_older_module() const { return last_older_module_; }
  [[nodiscard]] bool defines_contexts() const {
    return defines_contexts_.load(std::memory_order_relaxed);
  }
  CostMeter& costs() { return costs_; }
  uint32_t new_stream() { return ++streams_; }
  /// Finishes `chunk`, if there is one, and opens the next. It is left null once the session is
  /// over.
  void replace_chunk(std::unique_ptr<format::Chunk>& chunk, format::ChunkHeader header,
                     size_t wanted_bytes, size_t needed_bytes = format::kBlockBytes) noexcept;
  void finish_chunk(std::unique_ptr<format::Chunk> chunk) noexcept;
  /// These three are as in FileWriter. A spare makes replace_chunk() quick.
  void set_spare_chunk_listener(std::function<void()> listener) {
    file_->set_spare_listener(std::move(listener));
  }
  void request_spare_chunk(size_t wanted_bytes) noexcept;
  void prepare_spare_chunk() noexcept;
  /// Where the file is not mapped, writes out what the chunk holds so far.
  void flush_chunk(const format::Chunk& chunk) noexcept;

 private:
  bool make_room_for_definition(size_t text_bytes);
  template <class Action>
  void guarded(Action action) noexcept;
  void open_file();
  void note_stepping_thread(bool by_optimizer);
  void note_rank(uint64_t rank);
  void set_step_state(format::StepState step_state);
  /// With the level that the options and the budget give it.
  [[nodiscard]] format::StepState state_of(uint64_t step, format::StepSource source) const;
  void charge_budget(uint64_t next_step);
  void look_for_level_request();

  std::atomic<uint64_t> step_state_{0};
  std::atomic<const uint64_t*> leader_word_{nullptr};
  std::atomic<uint64_t> followed_{UINT64_MAX};
  std::atomic<uint32_t> streams_{format::kDefinitionStream};
  std::atomic<bool> over_{false};
  std::atomic<bool> defines_contexts_{true};
  Options options_;
  std::filesystem::path path_;
  std::unique_ptr<format::FileWriter> file_;
  std::unique_ptr<format::Chunk> definitions_;
  uint32_t definition_chunks_ = 0;
  ModuleId last_older_module_;
  IdSet<NameId> used_names_;
  IdSet<ModuleId> used_modules_;
  std::map<ContextKey, ContextId> contexts_;
  std::optional<format::HeaderMapping> leader_;
  std::optional<WorkerFiles> workers_;
  bool has_started_ = false;
  std::map<CallClass, format::CallClassRecord> call_classes_;
  std::set<NameId> kinds_;
  std::set<uint64_t> regions_and_graphs_;
  StepCounter counter_;
  format::StepState definite_state_;  // Of the definite step that is running.
  CostMeter costs_;
  std::optional<Budget> budget_;
  uint64_t charged_until_ticks_ = 0;
  LevelRequest request_;  // The latest. At first it only has the time of the start.
  uint64_t next_look_ticks_ = 0;
  MachineSpeed machine_;
  uint64_t page_fault_ps_ = measure_page_fault_ps();  // At the start, so that no step holds it.
  bool has_torch_threads_ = false;
  bool trains_ = false;
  // Since the source of the steps last changed.
  uint64_t first_stepping_thread_ = 0;
  bool has_optimizer_steps_ = false;
  bool has_concurrent_steps_ = false;
  std::set<std::string> notices_;
  std::set<std::string> settings_;
  std::optional<uint64_t> dropped_device_records_;  // Set once it has any device records.
};

}  // namespace opscope::record
