// Decides which steps of optimizers and which root calls end a step, where the program does not
// say.
//
// Some of that shows only later. An optimizer may exist and never step, and a second one may be a
// GAN's or may have taken over. So a step can be provisional: it is withdrawn if the counting
// optimizer steps next, and it counts if the recording ends first or another rule confirms it.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "record/root_call.h"

namespace opscope::record {

struct StepEnd {
  /// Since the last definite one. Zero if no step ends; more than one confirms the others.
  uint64_t steps = 0;
  bool is_provisional = false;
  // Of a provisional step: whose level is recorded next. With both, the higher.
  bool keeps_definite_level = false;
  bool takes_own_level = true;
};

class StepCounter {
 public:
  /// `created` and `now` count the same events, so that they can be compared.
  StepEnd optimizer_stepped(const void* optimizer, uint64_t created, uint64_t now);
  void forget_optimizer(const void* optimizer);

  /// Call for each root call, before the next two.
  [[nodiscard]] bool is_auxiliary(ModuleRole role);
  StepEnd root_returned(const RootCall& call, bool optimizer_exists);
  /// A call with gradients begins. Repeats the last provisional step if its level may be too low.
  StepEnd training_may_begin();

 private:
  /// The steps of an optimizer that does not count, between two of the one that does.
  struct StepsBetween {
    uint64_t most = 0;
    uint64_t now = 0;
  };

  StepEnd end_definite_step(bool confirms);
  [[nodiscard]] StepEnd provisional_call() const;

  const void* counting_ = nullptr;
  uint64_t counted_at_ = 0;  // Zero until an optimizer has stepped.
  std::map<const void*, StepsBetween> others_;
  const void* successor_ = nullptr;  // The one whose steps are provisional.
  const void* last_stepped_ = nullptr;
  uint64_t steps_in_row_ = 0;    // Of that one.
  uint64_t counted_in_row_ = 0;  // Likewise, when the counting one last stepped.
  uint64_t provisional_ = 0;
  bool has_ended_step_ = false;
  std::set<ModuleId> first_modules_;  // Those without parameters that ran before any step ended.
  bool may_be_training_ = false;
  bool validates_ = false;  // A training step has held calls without gradients.
  ModuleRole highest_role_ = ModuleRole::kLoss;
};

}  // namespace opscope::record
