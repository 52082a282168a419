// Runs a fusion group's kernel on tensors, behind the guard on their types.
#pragma once

#include "replay/kernel/fused_kernel.h"
#include "replay/operator_call.h"

namespace opscope::replay {

class FusionCall {
 public:
  /// `is_final` if it is the last node that runs.
  FusionCall(const graph::Graph& graph, const graph::Node& group, bool is_final);

  /// Leaves the results on `stack`. False, with nothing done, if an input is not of its type.
  bool run(const Registers& registers, c10::ArrayRef<uint32_t> inputs,
           torch::jit::Stack& stack) const;

 private:
  FusedKernel kernel_;
  std::vector<graph::Type> input_types_;
  std::vector<graph::Type> output_types_;
  at::ScalarType dtype_;
};

}  // namespace opscope::replay
