// Traces as a timeline in Chrome's JSON format, which Perfetto and HolisticTraceAnalysis open, and
// which opscope reads back with equal figures. The processes share one clock and one set of pids.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/output_file.h"
#include "model/chrome_format.h"
#include "model/observer.h"
#include "model/windows.h"

namespace opscope::exporter {

/// What the writer must know of a process before its first event, and so from an earlier reading.
struct ChromeProcess {
  std::string title;
  bool is_imported = false;
  int64_t unix_offset_ns = 0;
  ProcessWindow window = {};
  std::vector<std::string> module_labels = {};  // Of a recording, by context.
};

/// An event of another profiler's trace.
struct CopiedEvent {
  std::string_view json;  // Valid and padded.
  bool has_time = false;
  bool has_quoted_time = false;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
};

/// It observes a recording, and writes its events in Kineto's schema, each with its payload. An
/// imported trace's own events are copied instead, with all that opscope has no use for.
class ChromeWriter : public Observer {
 public:
  ChromeWriter(io::OutputFile& out, std::span<const ChromeProcess> processes);

  /// Names the processes that will be observed next. It passes over those that are imported.
  void expect(std::span<const ChromeProcess> processes) { expected_ = processes; }
  void begin_process(const Process& process) override;
  void on_events(std::span<const Event> events) override;
  void end_process(const Process& process) override;

  /// The members and events that follow belong to this process.
  void start_process(const ChromeProcess& process);
  /// One that the process had at the top of its own file. The key is as JSON writes it.
  void add_member(std::string_view key, std::string_view json);
  void copy_event(const CopiedEvent& event);

  void finish();

 private:
  struct ChromeTrack {
    const std::string& pid;
    uint64_t tid;
  };

  struct WrittenSignature {
    uint64_t serial = 0;
    std::string arguments;  // Of the events that have it, as JSON.
  };

  /// What has been written of the current process.
  struct WrittenSoFar {
    size_t process = 0;
    std::string pid;
    size_t names = 1;
    size_t modules = 1;
    size_t contexts = 1;
    size_t functions = 1;
    size_t stacks = 1;
    std::vector<WrittenSignature> signatures =
        std::vector<WrittenSignature>(chrome::kSignatureSlots);
    std::vector<int64_t> asynchronous_ends_ns;  // Of each such track.
    std::set<uint64_t> tids;
    std::set<std::pair<uint32_t, uint64_t>> streams;
    uint64_t flows = 0;
  };

  void add_event(std::string_view json);
  void add_member_event(std::string_view name, std::string_view key, std::string_view json);
  const std::string& unique_pid(const std::string& own_json);
  [[nodiscard]] uint64_t unique_id(uint64_t own) const;
  [[nodiscard]] std::string timestamp(int64_t ns) const;

  // An event is put together in text_, from an open_ to close_event.
  void open_span(std::string_view category, std::string_view name, ChromeTrack track,
                 int64_t start_ns, int64_t end_ns);
  void open_metadata(int64_t start_ns = 0);
  void add_argument(std::string_view key, std::string_view text);
  void close_event(chrome::PayloadType type, auto fields, uint64_t step = 0, int64_t start_ns = 0);

  void write_new_definitions();
  void write_process();
  uint64_t write_signature_of(const Event& event);
  void write_span(Event span);
  void write_slice(Event slice);
  void write_step(Event step);
  void write_work(Event event);
  void write_memory(Event change);
  void write_inputs(Event call);
  void write_root_call(Event call);
  void write_sample(Event event);
  void write_collective(Event event);
  void write_out_of_memory(Event event);
  void add_to_compilation(const Event& event);
  void write_compilation();
  void write_track_names();

  ChromeTrack own_track(uint64_t tid);
  uint64_t tid_of(const Event& span);
  [[nodiscard]] std::string_view module_label(ContextIndex context) const;

  io::OutputFile& out_;
  bool has_several_processes_;
  int64_t base_ns_ = INT64_MAX;
  uint64_t processes_started_ = 0;
  bool has_events_ = false;
  std::string late_members_;
  ProcessNumbers numbers_;
  /// From a process's number and one of its own pids to that in the file, as JSON.
  std::map<std::pair<size_t, std::string>, std::string> pids_;
  std::set<std::string> taken_pids_;
  std::span<const ChromeProcess> expected_;
  std::string text_;

  // Of the current process.
  const ChromeProcess* current_ = nullptr;
  const Process* observed_ = nullptr;  // Null while one is copied or passed over.
  int64_t shift_ns_ = 0;
  WrittenSoFar written_;
  Coverage coverage_ = Coverage::kOwnStep;                  // Of the event at hand.
  std::optional<chrome::ExportedCompilation> compilation_;  // Until its last event has come.
};

}  // namespace opscope::exporter
