// The frame of a Chrome JSON export, in which its processes share one clock and one set of pids.
#pragma once

#include <set>

#include "io/output_file.h"
#include "model/observer.h"

namespace opscope::exporter {

/// What a first reading found of one process.
struct ChromeProcess {
  std::string file;
  std::string label;  // "process 7 (rank 1)".
  bool is_imported = false;
  int64_t unix_offset_ns = 0;

  // Of a recording.
  std::vector<std::string> modules;                 // Their labels, by context.
  std::vector<std::pair<int64_t, uint64_t>> steps;  // Starts and numbers.

  // Of an imported trace: what the steps asked for cover. The end is not part of it.
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = INT64_MIN;
  std::vector<uint64_t> correlations;  // Sorted.
};

class ChromeDocument {
 public:
  ChromeDocument(io::OutputFile& out, const std::vector<ChromeProcess>& processes);

  void begin_process(const ChromeProcess& process);
  /// One that the process had at the top of its own file. The key is as JSON writes it.
  void add_member(std::string_view key, std::string_view json);
  void add_event(std::string_view json);
  void finish();

  [[nodiscard]] bool has_several() const { return has_several_; }
  /// The process's own, as JSON, unless another has taken it.
  const std::string& pid(const std::string& own_json);
  /// In microseconds, from one of the current process's times.
  [[nodiscard]] std::string time(int64_t ns) const;
  [[nodiscard]] static std::string duration(int64_t ns);
  /// Flows and asynchronous events are told apart by this alone.
  [[nodiscard]] uint64_t id(uint64_t own) const { return own + ((processes_begun_ - 1) << 40U); }

 private:
  io::OutputFile& out_;
  bool has_several_;
  int64_t base_ns_ = INT64_MAX;
  int64_t shift_ns_ = 0;
  uint64_t processes_begun_ = 0;
  bool has_events_ = false;
  std::string late_members_;
  std::map<std::string, std::string> pids_;  // Of the current process.
  std::set<std::string> taken_pids_;
};

}  // namespace opscope::exporter
