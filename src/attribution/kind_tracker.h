// Gives each step the kind of the work that ran in it.
#pragma once

#include <map>

#include "model/kinds.h"
#include "model/open_steps.h"

namespace opscope::attribution {

class KindTracker {
 public:
  explicit KindTracker(const Process& process) : process_(process) {}

  /// A backward pass or an optimizer runs in this step.
  void note_training(uint64_t step) { open_.of(process_, step).trains = true; }
  /// Completes a call that has its step. False if it has no kind of its own.
  bool add_call(Event& call);
  /// Leaves a kind that the step has already.
  void end_step(Event& step);

 private:
  struct StepWork {
    bool trains = false;
    std::vector<KindTime> times;
    std::map<uint32_t, Event> last_calls;  // By thread.
  };

  const Process& process_;
  OpenSteps<StepWork> open_;
};

}  // namespace opscope::attribution
