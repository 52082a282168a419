// The timelines that the page holds: those of a typical step and the slowest ones, and of as many
// others as fit.
#pragma once

#include <map>
#include <vector>

#include "export/timeline.h"

namespace opscope::render {

/// Learns, while the views read the trace, where each step lies and how many events it has.
class StepIndex : public EventHandler<StepIndex> {
 public:
  struct Window {
    uint64_t step = 0;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
  };

  void begin_process(const Process& process) override;
  void on_span(const Event& /*span*/) { ++events_; }
  void on_work(const Event& work) { ++(work.has_launch ? events_by_step_[work.step] : events_); }
  void on_step(const Event& step);

  /// Reads the trace again. `wanted` are the steps that must have a timeline, thinned if need be.
  /// `others` get one in their order, while they fit whole.
  [[nodiscard]] views::Fields timelines(exporter::TimelineSource source,
                                        std::vector<uint64_t> wanted,
                                        const std::vector<uint64_t>& others) const;

  /// For a recording without a complete step: the stretch with the most events.
  [[nodiscard]] std::vector<uint64_t> busiest() const;

 private:
  std::map<std::pair<std::string, uint32_t>, std::vector<Window>> windows_;  // By file and pid.
  std::map<uint64_t, uint64_t> events_by_step_;
  // Of the current process.
  std::vector<Window>* current_ = nullptr;
  uint64_t events_ = 0;
};

}  // namespace opscope::render
