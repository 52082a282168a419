// What every report says, whatever its view: how much was recorded, what it cost, how each process
// ended, and what was sampled, dropped or lost.
#pragma once

#include "views/view.h"

namespace opscope::views {

/// "process 12 (rank 1)".
std::string describe(const events::Process& process);

class Overview : public events::Observer {
 public:
  Overview(const Query& query, Report& report) : query_(query), report_(report) {}

  void begin_process(const events::Process& process) override;
  void on_span(const events::Span& span) override;
  void on_step(const events::Step& step) override;
  void end_process(const events::Process& process) override;

  Totals finish(const std::vector<std::string>& unreadable_files);

 private:
  struct Counts {
    uint64_t calls = 0;
    uint64_t nodes = 0;
    uint64_t modules = 0;
    uint64_t steps = 0;
    uint64_t sampled_steps = 0;
    uint64_t first_step = UINT64_MAX;
  };

  void warn(std::string sentence);
  void warn_of_ending(const events::Process& process);
  void warn_of_gaps(const events::Process& process);

  const Query& query_;
  Report& report_;
  Totals totals_;
  Counts counts_;
  uint64_t processes_ = 0;
  double highest_cost_ns_ = -1;
};

}  // namespace opscope::views
