// Keeps the events of one kind of work. A call's kind shows only when it ends, and a step's too, so
// a first reading finds when that kind ran, and a second one drops the rest.
#pragma once

#include <map>
#include <optional>

#include "model/observer.h"
#include "model/open_steps.h"

namespace opscope::attribution {

/// For one process.
class KindFilter {
 public:
  /// Takes the attributed events that the survey took, and leaves those of the kind. A step is cut
  /// down to the time that the kind took in it.
  void apply(std::vector<Event>& events);
  void finish(Process& process) const;

 private:
  friend class KindSurvey;

  /// Half-open and ascending.
  struct Intervals : std::vector<std::pair<int64_t, int64_t>> {
    void add(int64_t start_ns, int64_t end_ns);
    [[nodiscard]] bool contains(int64_t ns) const;
  };

  [[nodiscard]] bool admits(uint32_t thread, int64_t ns) const;
  bool keep(Event& event);

  KindIndex kind_ = kNoKind;
  Intervals steps_;                         // Those of the kind.
  std::map<uint32_t, Intervals> requests_;  // Likewise, by thread.
  /// By thread: calls of the kind in other steps, and calls of other kinds in its own.
  std::map<uint32_t, Intervals> exceptions_;
  std::vector<std::pair<int64_t, int64_t>> step_parts_;  // Of every step. Empty if it has none.
  std::set<std::string> kinds_that_ran_;

  size_t next_step_ = 0;
  bool keeps_compilation_ = false;
  WallTime wall_;
};

class KindSurvey : public EventHandler<KindSurvey> {
 public:
  explicit KindSurvey(std::string kind) : kind_(std::move(kind)) {}

  void begin_process(const Process& process) override;
  void on_root_call(const Event& call);
  void on_step(const Event& step);

  std::vector<KindFilter> filters;  // For each process.

 private:
  struct CallRun {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t thread;
    KindIndex kind;
  };

  bool is_wanted(KindIndex kind);

  std::string kind_;
  const Process* process_ = nullptr;
  OpenSteps<std::vector<CallRun>> calls_;
};

}  // namespace opscope::attribution
