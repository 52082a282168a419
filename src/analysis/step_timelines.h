// The timelines of chosen steps, for the page. A first reading counts each step's events, and a
// second one collects those of the steps that fit.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "analysis/backward_modules.h"
#include "model/observer.h"
#include "model/string_pool.h"
#include "model/track.h"

namespace opscope::analysis {

class StepSizes : public EventHandler<StepSizes> {
 public:
  void begin_process(const Process& process) override {
    uncounted_ = 0;
    are_requests_ = process.has_concurrent_steps;
  }
  void on_span(const Event& span) {
    const uint64_t bars = span.kind == EventKind::kModule ? 2 : 1;  // It may have one in backward.
    are_requests_ ? add(span.step, bars) : void(uncounted_ += bars);
  }
  void on_work(const Event& work) { work.has_launch ? add(work.step, 1) : void(++uncounted_); }
  void on_step(const Event& step) { add(step.step, std::exchange(uncounted_, 0)); }

  /// Of all processes together. It misses compilations, and spans that outlast their step.
  [[nodiscard]] uint64_t events_in(uint64_t step) const;
  /// The step with the most events, if there is any step.
  [[nodiscard]] std::vector<uint64_t> busiest() const;

 private:
  struct StepSize {
    uint64_t step;
    uint64_t events;
  };

  void add(uint64_t step, uint64_t events);

  std::deque<StepSize> sizes_;  // Ascending. A map would take four times the memory.
  uint64_t uncounted_ = 0;
  bool are_requests_ = false;
};

struct TimelineBar {
  LanePosition position;
  int64_t start_ns = 0;  // From the step's start in its process.
  int64_t duration_ns = 0;
  StringId name = 0;
  StringId details = 0;
  EventKind kind = EventKind::kOperator;
  Activity activity = Activity::kOther;
};

struct TimelineTrack {
  std::string name;
  size_t process = 0;  // An index into StepTimelines::process_titles.
  bool is_stream = false;
  std::vector<TimelineBar> bars = {};  // By start, parents first.
};

struct StepTimeline {
  uint64_t step = 0;
  int64_t duration_ns = 0;
  uint64_t left_out = 0;  // Events that were too short to be kept.
  std::vector<TimelineTrack> tracks = {};
};

struct StepTimelines {
  std::vector<StepTimeline> steps;
  std::vector<std::string> process_titles;
  StringPool strings;
};

class StepTimelineCollector : public Observer {
 public:
  /// `wanted` are the steps that must have a timeline, of only their longest events if need be.
  /// `others` get one in their order, while they fit whole.
  StepTimelineCollector(const StepSizes& sizes, const std::vector<uint64_t>& wanted,
                        const std::vector<uint64_t>& others);

  /// If not, the trace need not be read again.
  [[nodiscard]] bool has_steps() const { return !steps_.empty(); }

  void begin_process(const Process& process) override { process_ = &process; }
  void on_events(std::span<const Event> events) override;
  void end_process(const Process& process) override;
  [[nodiscard]] bool needs_memory() const override { return false; }

  /// Call it once.
  StepTimelines finish();

 private:
  struct KeptEvent {
    Event event = {};
    size_t process;
    int64_t tie_breaker;  // Of equal events, the parent has the lower one.
    std::shared_ptr<const Signature> signature;
    // Known once its process has ended.
    int64_t origin_ns = 0;
    StringId name = 0;
    StringId details = 0;
  };

  /// A step's events, or the longest of them. A parent is never shorter than its child, so what is
  /// kept is the top of the tree.
  struct KeptStep {
    size_t most_events = 0;
    std::vector<KeptEvent> kept = {};
    uint64_t events = 0;
    int64_t shortest_ns = 0;  // What is shorter would not be kept.
    int64_t duration_ns = 0;
    /// In the current process: the step, and the gap after it in an imported trace.
    std::vector<std::pair<int64_t, int64_t>> intervals = {};

    void keep_longest();
  };

  void add(KeptStep& step, const Event& event);
  [[nodiscard]] auto module_adder() {
    return [this](const Event& module) { add(steps_.at(module.step), module); };
  }

  const Process* process_ = nullptr;
  BackwardModules backward_modules_;
  std::vector<uint64_t> order_;
  std::map<uint64_t, KeptStep> steps_;
  std::map<std::pair<size_t, Track>, std::string> track_names_;  // Behind the process's index.
  StepTimelines result_;
  int64_t serial_ = 0;
  bool process_has_events_ = false;
};

}  // namespace opscope::analysis
