// The traced backward of one path, and how a replay's outputs join autograd through it.
#pragma once

#include <torch/csrc/autograd/edge.h>

#include "graph/gradients.h"
#include "replay/execution_plan.h"

namespace opscope::replay {

/// A part of backward that becomes one autograd node. The same outputs lead to all of its
/// steps. So hooks, retain_grad() and autograd.grad() see an output's whole gradient, and backward
/// from one output touches nothing that is only another's, as in eager.
class BackwardStage {
 public:
  /// Where a result goes: to an input of the function, or to a slot of a later stage.
  struct Target {
    std::optional<size_t> stage;
    size_t index = 0;
  };

  /// An input or an output that shares memory with a saved tensor, and so must not change.
  struct VersionCheck {
    size_t saved;
    bool is_input;
    size_t index;
  };
  /// The work for one pattern of gradients that arrive, and of results that are asked for.
  struct Variant {
    std::unique_ptr<ExecutionPlan> plan;
    // For each saved tensor.
    std::vector<bool> is_read;
    std::vector<bool> is_kept;  // For a later pass, which asks for the other results.
  };

  graph::Gradients gradients;
  std::vector<Target> targets;  // One for each result.
  Tensors slots;                // For each incoming gradient, a tensor of its sizes and dtype.
  std::vector<size_t> saved;    // Positions among the forward graph's results.
  std::vector<VersionCheck> version_checks;
  Tensors constants;
  std::shared_ptr<CompileFailure> failure;

  /// Compiles at the first use of each pattern.
  std::shared_ptr<const Variant> variant_for(const std::vector<bool>& given,
                                             const std::vector<bool>& unwanted,
                                             const std::shared_ptr<const TraceSettings>& settings);

 private:
  std::mutex mutex_;
  std::map<std::vector<bool>, std::shared_ptr<const Variant>> variants_;
};

struct Derivative {
  /// In the order in which they run. None with nderivs=0.
  std::vector<std::shared_ptr<BackwardStage>> stages;
  /// For each output that has a history, its stage and slot.
  std::vector<std::optional<BackwardStage::Target>> output_targets;
};

/// Gives `outputs` their history. `results` are the forward graph's, and `sequence_numbers` those
/// of ModuleSpans, or none.
void attach_history(const Derivative& derivative,
                    const std::shared_ptr<const TraceSettings>& settings, const Tensors& inputs,
                    Tensors& outputs, c10::ArrayRef<c10::IValue> results,
                    const std::vector<uint64_t>& sequence_numbers);

}  // namespace opscope::replay
