// What every report says, whatever its view: how much was recorded, what it cost, how each process
// ended, and what was sampled, dropped or lost.
#pragma once

#include "views/handlers.h"
#include "views/view.h"

namespace opscope::views {

/// "process 12 (rank 1)".
std::string describe(const Process& process);

/// Whether its steps are its own, as those of a launcher or a data loader's worker are not.
bool takes_steps(const Process& process);

/// What one process adds to the overview.
struct ProcessOverview {
  Totals totals;
  int64_t wall_ns = 0;
  uint64_t steps = 0;
  double cost_ns = 0;
  std::vector<std::string> warnings;
  std::map<std::string, uint64_t> lost;

  void serialize(auto& archive) {
    archive(totals.samples, totals.level, totals.has_engine, totals.has_devices, totals.has_memory,
            totals.is_imported, wall_ns, steps, cost_ns, warnings, lost);
  }
};

class Overview : public views::Handlers {
 public:
  explicit Overview(const Query& query) : query_(query) {}

  void on_span(const Event& span) override;
  void on_step(const Event& step) override;
  void end_process(const Process& process) override;

  [[nodiscard]] const std::vector<ProcessOverview>& parts() const { return parts_; }
  void add(ProcessOverview part) { parts_.push_back(std::move(part)); }

  /// Starts the report.
  Totals finish(const std::vector<std::string>& unreadable_files, Report& report) const;

 private:
  struct Counts {
    uint64_t calls = 0;
    uint64_t nodes = 0;
    uint64_t modules = 0;
    uint64_t steps = 0;
    uint64_t samples = 0;
    uint64_t sampled_steps = 0;
    uint64_t first_step = UINT64_MAX;
  };

  void warn(std::string sentence) { parts_.back().warnings.push_back(std::move(sentence)); }
  void warn_of_ending(const Process& process);
  void warn_of_gaps(const Process& process);

  const Query& query_;
  Counts counts_;
  std::vector<ProcessOverview> parts_;
};

}  // namespace opscope::views
