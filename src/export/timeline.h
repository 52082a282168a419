// Streams a recording as flat, named events, with parents before children. The Perfetto, folded
// and Parquet formats and the page's timelines all start from this.
#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "export/event.h"
#include "model/module_tree.h"
#include "views/table.h"

namespace opscope::exporter {

/// The names behind the numbers in one process's events.
class Timeline {
 public:
  Timeline(const Process& process, int64_t first_ns);

  [[nodiscard]] const Process& process() const { return process_; }
  /// "process 12 (rank 1)".
  [[nodiscard]] std::string title() const;
  /// No event starts before this.
  [[nodiscard]] int64_t first_ns() const { return first_ns_; }
  /// Null outside any module.
  [[nodiscard]] const ModuleNode* module(ContextIndex context) const;
  /// Empty outside any module.
  [[nodiscard]] std::string_view module_label(ContextIndex context) const {
    return labels_[context];
  }
  [[nodiscard]] std::string_view module_path(ContextIndex context) const { return paths_[context]; }
  /// Empty for zero.
  [[nodiscard]] std::string_view text(NameIndex name) const {
    return name == 0 ? std::string_view() : process_.names[name];
  }
  [[nodiscard]] std::string thread_name(uint32_t thread) const;

 private:
  const Process& process_;
  int64_t first_ns_;
  ModuleTree tree_;
  std::vector<std::string> labels_;  // By context.
  std::vector<std::string> paths_ = {""};
};

class TimelineSink {
 public:
  virtual ~TimelineSink() = default;
  /// The timeline lives until the call of `end`.
  virtual void begin(const Timeline& timeline) = 0;
  /// Steps and compilations come first. A thread's spans come by start, then longest first.
  virtual void add(const Event& event, std::string_view name) = 0;
  virtual void end() {}
};

struct TimelineSource {
  std::span<const std::filesystem::path> traces;
  StepFilter steps = {};
  std::filesystem::path scratch = {};  // A folder for a temporary file.
  /// If set, it is asked about each span, device work and memory change before that is stored.
  std::function<bool(const Process&, const Event&)> admits = {};
};

/// Reads each file once. The report has no rows, and says what was read and what was lost.
views::Report stream_timeline(const TimelineSource& source, TimelineSink& sink);

/// "cpu" or "device 0".
std::string device_name(int32_t device);

}  // namespace opscope::exporter
