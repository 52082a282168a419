#include "replay/input_views.h"

#include <torch/csrc/autograd/function.h>

#include "replay/backward_order.h"

namespace opscope::replay {
namespace {

[[noreturn]] void refuse_view(const std::string& which) {
  throw FallbackReason{"it returns a view of a tensor that requires a gradient, " + which +
                       "; return a clone"};
}

/// The names of the nodes between a view and its input. Empty if they do not lead there.
std::vector<std::string> history_of(const at::Tensor& view, const at::Tensor& input) {
  std::vector<std::string> names;
  const torch::autograd::Edge end = edge_of(input);
  for (torch::autograd::Edge edge = edge_of(view); edge != end;) {
    if (!edge.function || edge.function->num_outputs() != 1) return {};
    names.push_back(edge.function->name());
    edge = torch::autograd::Edge(edge.function->next_edge(0));
  }
  return names;
}

}  // namespace

uint32_t InputViews::register_of(const Tracer& tracer, graph::ValueId value) {
  if (const auto found = registers_.find(value); found != registers_.end()) return found->second;
  const graph::Block& body = tracer.graph.body;
  if (const auto input = std::ranges::find(body.parameters, value);
      input != body.parameters.end()) {
    sources_.emplace_back(static_cast<size_t>(input - body.parameters.begin()));
    return registers_.emplace(value, registers_.size()).first->second;
  }
  const auto node = std::ranges::find_if(
      body.nodes, [value](const graph::Node& it) { return std::ranges::count(it.outputs, value); });
  if (node == body.nodes.end() || node->mutates() || node->effect != graph::Effect::kNone ||
      !tracer.table.storage_of_value(value) ||
      !std::ranges::count(tracer.externals, tracer.table.storage_of_value(value),
                          &Tracer::External::storage)) {
    refuse_view("and makes it in place, with a custom operator or from other results");
  }
  OperatorCall call(*node, [&](graph::ValueId used) { return register_of(tracer, used); });
  sources_.emplace_back(std::move(call));
  for (const graph::ValueId output : node->outputs) registers_.emplace(output, registers_.size());
  return registers_.at(value);
}

uint32_t InputViews::add(const Tracer& tracer, const at::Tensor& tensor, graph::ValueId value,
                         size_t input) {
  returned_.push_back({value, history_of(tensor, tracer.externals[input].tensor), input});
  return register_of(tracer, value);
}

void InputViews::finish(const Tracer& tracer) const {
  if (returned_.empty()) return;
  // A gradient with respect to such a view would miss what flows through the traced backward.
  for (const graph::Node& node : tracer.graph.body.nodes) {
    if (!node.outputs.empty() && registers_.contains(node.outputs[0])) continue;
    for_each_value(node, [&](graph::ValueId used) {
      const bool is_returned = std::ranges::count(returned_, used, &Returned::value) != 0;
      if (is_returned) refuse_view("and uses that view too");
    });
  }
  Tensors inputs;
  for (const Tracer::External& external : tracer.externals) inputs.push_back(external.tensor);
  const Registers made = make(inputs);
  for (const Returned& view : returned_) {
    const at::Tensor& tensor = made[registers_.at(view.value)].toTensor();
    if (view.history.empty() || history_of(tensor, inputs[view.input]) != view.history) {
      refuse_view("and makes it under no_grad or in a custom Function");
    }
  }
}

Registers InputViews::make(const Tensors& inputs) const {
  Registers registers;
  if (sources_.empty()) return registers;
  const at::AutoGradMode grad_mode(true);
  torch::jit::Stack stack;
  for (const auto& source : sources_) {
    if (const auto* input = std::get_if<size_t>(&source)) {
      registers.emplace_back(inputs[*input]);
      continue;
    }
    std::get<OperatorCall>(source).run(registers, stack);
    std::ranges::move(stack, std::back_inserter(registers));
    stack.clear();
  }
  return registers;
}

}  // namespace opscope::replay
