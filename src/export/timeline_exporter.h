// What the Perfetto, folded and Parquet exporters share: each gets a process's events once it has
// been read, with their names, and with parents before children.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "export/spool.h"
#include "model/name_resolver.h"
#include "model/observer.h"
#include "model/windows.h"

namespace opscope::exporter {

class TimelineExporter : public Observer {
 public:
  /// Events wait in a temporary file in `scratch_folder`.
  explicit TimelineExporter(std::filesystem::path scratch_folder)
      : scratch_folder_(std::move(scratch_folder)) {}

  void begin_process(const Process& process) final;
  void on_events(std::span<const Event> events) final;
  void end_process(const Process& process) final;
  /// After the last process.
  virtual void finish() {}

 protected:
  /// For each process that has events. None of them starts before `first_ns`.
  virtual void begin_timeline(int64_t first_ns) = 0;
  /// Takes spans, device work, memory, whole steps, samples and the phases of compilations. A
  /// thread's spans come by start, then longest first. `details` are a call's arguments, a step's
  /// kind, or why a compilation ran.
  virtual void write(const Event& event, std::string_view name, std::string_view details) = 0;
  virtual void end_timeline() {}

  // These hold from begin_timeline to end_timeline.
  [[nodiscard]] const NameResolver& names() const { return *names_; }
  [[nodiscard]] const Process& process() const { return names_->process(); }
  /// They count from zero. The windows of one process have the same.
  [[nodiscard]] size_t process_number() const { return process_number_; }
  [[nodiscard]] std::string_view text(NameIndex name) const {
    return name_or_empty(process(), name);
  }
  /// False for what starts between the steps or after them, and was not launched in one.
  [[nodiscard]] bool is_in_a_step(const Event& event) const;

 private:
  std::string_view arguments(const Signature* signature);

  std::filesystem::path scratch_folder_;
  ProcessNumbers numbers_;
  // Of the current process.
  const Process* observed_ = nullptr;
  size_t process_number_ = 0;
  std::optional<Spool> spool_;
  const NameResolver* names_ = nullptr;
  std::vector<std::pair<uint64_t, std::string>> arguments_;  // With the signature's serial.
  std::vector<std::pair<int64_t, int64_t>> step_runs_;  // The start and end of adjoining steps.
  int64_t first_ns_ = INT64_MAX;
  uint64_t spooled_ = 0;
};

}  // namespace opscope::exporter
