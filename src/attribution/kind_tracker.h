// Gives each step the kind of the work that ran in it.
#pragma once

#include <vector>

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
  struct LastCall {
    uint32_t thread = 0;
    KindIndex kind = kNoKind;
    bool with_gradients = false;
    int64_t end_ns = 0;
  };

  struct StepWork {
    bool trains = false;
    std::vector<KindTime> times;
    std::vector<LastCall> last_calls;

    void clear() {
      trains = false;
      times.clear();
      last_calls.clear();
    }
  };

  const Process& process_;
  OpenSteps<StepWork> open_;
};

}  // namespace opscope::attribution
