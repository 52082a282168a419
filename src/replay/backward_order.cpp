#include "replay/backward_order.h"

#include <torch/csrc/autograd/engine.h>

#include <queue>

#include "replay/fallback_reason.h"

namespace opscope::replay {

torch::autograd::Edge edge_of(const at::Tensor& tensor) {
  const bool has_edge =
      tensor.requires_grad() && !tensor.is_inference() && !c10::InferenceMode::is_enabled();
  return has_edge ? torch::autograd::impl::gradient_edge(tensor) : torch::autograd::Edge();
}

CallBoundary::CallBoundary(const Edges& inputs, uint64_t first_sequence_number)
    : first_sequence_number_(first_sequence_number) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_valid()) inputs_.emplace(inputs[i], i);
  }
}

std::optional<size_t> CallBoundary::input_at(const torch::autograd::Edge& edge) const {
  const auto found = inputs_.find(edge);
  return found != inputs_.end() ? std::optional(found->second) : std::nullopt;
}

void CallBoundary::require_inside(AutogradNode& node) const {
  if (node.sequence_nr() == UINT64_MAX) {
    throw FallbackReason{"a gradient goes to a tensor that it made, or that no operator was given"};
  }
  if (node.sequence_nr() < first_sequence_number_) {
    throw FallbackReason{"a gradient goes round its arguments, to an older history"};
  }
  if (!node.pre_hooks().empty() || !node.post_hooks().empty() || !node.tensor_pre_hooks().empty() ||
      !node.retains_grad_hooks().empty()) {
    throw FallbackReason{"it puts a hook on " + node.name()};
  }
}

std::vector<AutogradNode*> CallBoundary::backward_order(const Edges& outputs) const {
  const auto is_inner = [&](const auto& edge) { return edge.is_valid() && !input_at(edge); };
  std::unordered_map<AutogradNode*, int> waiting_for;
  std::vector<AutogradNode*> unexplored;
  const auto discover = [&](AutogradNode* node) -> int& {
    const auto [entry, is_new] = waiting_for.try_emplace(node);
    if (is_new) unexplored.push_back(node);
    return entry->second;
  };
  for (const auto& edge : outputs) {
    if (is_inner(edge)) discover(edge.function.get());
  }
  while (!unexplored.empty()) {
    AutogradNode* node = unexplored.back();
    unexplored.pop_back();
    require_inside(*node);
    for (const auto& edge : node->next_edges()) {
      if (is_inner(edge)) ++discover(edge.function.get());
    }
  }
  std::priority_queue<std::pair<uint64_t, AutogradNode*>> ready;
  for (const auto& [node, count] : waiting_for) {
    if (count == 0) ready.emplace(node->sequence_nr(), node);
  }
  std::vector<AutogradNode*> order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const auto& edge : order.back()->next_edges()) {
      if (is_inner(edge) && --waiting_for[edge.function.get()] == 0) {
        ready.emplace(edge.function->sequence_nr(), edge.function.get());
      }
    }
  }
  return order;
}

BackwardModes::BackwardModes(const Tensors& outputs) {
  rng_state_.save_generator(at::kCPU);
  for (const at::Tensor& output : outputs) rng_state_.save_generator(output.device());
}

Tensors call_node(AutogradNode& node, Tensors gradients) {
  gradients = node(std::move(gradients));
  validate_outputs(node.next_edges(), gradients, [](const std::string& text) { return text; });
  return gradients;
}

}  // namespace opscope::replay
