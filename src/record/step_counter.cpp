#include "record/step_counter.h"

#include <algorithm>
#include <utility>

#include "format/records.h"

namespace opscope::record {
namespace {

// No optimizer is taken to step this often for one step of another.
constexpr uint64_t kStepsToTakeOver = 64;
// Optimizers that each step this often in a row train in turns.
constexpr uint64_t kStepsInTurn = 4;
// A first training step is not taken to hold more calls.
constexpr uint64_t kMostCallsInFirstStep = 1024;

}  // namespace

StepEnd StepCounter::end_definite_step(bool confirms) {
  for (auto& [optimizer, steps] : others_) steps = {std::max(steps.most, steps.now), 0};
  successor_ = nullptr;
  has_ended_step_ = true;
  const uint64_t provisional = std::exchange(provisional_, 0);
  return {confirms ? provisional + 1 : 1};
}

StepEnd StepCounter::optimizer_stepped(const void* optimizer, uint64_t created, uint64_t now) {
  const bool steps_again = std::exchange(last_stepped_, optimizer) == optimizer;
  steps_in_row_ = steps_again ? steps_in_row_ + 1 : 1;
  // One that was made after the counting one's last step has replaced it.
  if (counting_ != nullptr && optimizer != counting_ && created < counted_at_) {
    StepsBetween& steps = others_[optimizer];
    if (++steps.now <= steps.most) return {};
    if (successor_ != nullptr && successor_ != optimizer && !steps_again) return {};
    successor_ = optimizer;
    const bool has_turn = std::min(steps_in_row_, counted_in_row_) >= kStepsInTurn;
    if (!has_turn && provisional_ + 1 < kStepsToTakeOver) return {++provisional_, true, true};
  }
  const bool confirms = successor_ != nullptr && optimizer != counting_;
  validates_ |= counted_at_ != 0 && provisional_ != 0 && successor_ == nullptr;
  if (std::exchange(counting_, optimizer) != optimizer) others_.clear();
  counted_at_ = now;
  counted_in_row_ = steps_in_row_;
  return end_definite_step(confirms);
}

void StepCounter::forget_optimizer(const void* optimizer) {
  if (counting_ == optimizer) counting_ = nullptr;
  others_.erase(optimizer);
}

bool StepCounter::is_auxiliary(ModuleRole role) {
  highest_role_ = std::max(highest_role_, role);
  return role < highest_role_;
}

StepEnd StepCounter::provisional_call() const {
  const bool has_trained = counted_at_ != 0;
  return {provisional_, true,
          has_trained || (may_be_training_ && provisional_ < kMostCallsInFirstStep), !has_trained};
}

StepEnd StepCounter::root_returned(const RootCall& call, bool optimizer_exists) {
  const bool with_gradients = (call.call_class.flags & format::kWithGradients) != 0;
  if (!optimizer_exists) {
    // A module without parameters is the model, unless a model follows before its second call.
    const bool is_model = call.role == ModuleRole::kModel;
    if (has_ended_step_ || is_model || !first_modules_.insert(call.call_class.module).second) {
      return end_definite_step(has_ended_step_ || !is_model || first_modules_.empty());
    }
    return {++provisional_, true, true};
  }
  if (counted_at_ != 0 && (with_gradients || validates_ || successor_ != nullptr)) return {};
  may_be_training_ |= with_gradients;
  ++provisional_;
  return provisional_call();
}

StepEnd StepCounter::training_may_begin() {
  if (counted_at_ != 0 || std::exchange(may_be_training_, true)) return {};
  return provisional_call();
}

}  // namespace opscope::record
