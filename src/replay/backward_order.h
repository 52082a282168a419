// Runs autograd's nodes one by one, as its engine would. The engine itself would also run hooks,
// free saved tensors and go on past the function's inputs.
#pragma once

#include <torch/csrc/autograd/function.h>

#include "replay/undo_log.h"

namespace opscope::replay {

using AutogradNode = torch::autograd::Node;
using Edges = std::vector<torch::autograd::Edge>;

/// Invalid for a tensor that needs no gradient.
torch::autograd::Edge edge_of(const at::Tensor& tensor);

/// Where a call's part of autograd's graph ends.
class CallBoundary {
 public:
  /// `inputs` are the edges that the call's inputs had before it, and `first_sequence_number` is
  /// that of the first node that it could make.
  CallBoundary(const Edges& inputs, uint64_t first_sequence_number);

  [[nodiscard]] std::optional<size_t> input_at(const torch::autograd::Edge& edge) const;
  /// The nodes from `outputs` to the inputs, in the engine's order. Throws FallbackReason.
  [[nodiscard]] std::vector<AutogradNode*> backward_order(const Edges& outputs) const;

 private:
  void require_inside(AutogradNode& node) const;

  std::unordered_map<torch::autograd::Edge, size_t> inputs_;
  uint64_t first_sequence_number_;
};

/// A guard that sets the modes in which the engine calls nodes.
class BackwardModes {
 public:
  explicit BackwardModes(const Tensors& outputs);

  /// Puts the default generators back as they were before the nodes ran.
  void restore_rng_state() const { rng_state_.roll_back(); }

 private:
  at::NoGradGuard no_grad_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  UndoLog rng_state_;
};

/// Gives the gradients for the node's edges, in the sizes and dtypes that those take.
Tensors call_node(AutogradNode& node, Tensors gradients);

}  // namespace opscope::replay
