#include "replay/path.h"

#include <torch/csrc/autograd/variable.h>

#include <unordered_set>

#include "graph/text.h"
#include "replay/backward_tracer.h"

namespace opscope::replay {

torch::autograd::Edge edge_of(const at::Tensor& tensor) {
  const bool has_edge =
      tensor.requires_grad() && !tensor.is_inference() && !c10::InferenceMode::is_enabled();
  return has_edge ? torch::autograd::impl::gradient_edge(tensor) : torch::autograd::Edge();
}

Path::Path(Tracer& tracer, const Tensors& outputs, std::vector<torch::autograd::Edge> input_edges,
           const Settings& settings) {
  for (const at::Tensor& output : outputs) {
    tracer.graph.body.results.emplace_back().content = tracer.result(output);
  }
  // The rest are leaves, or were refused.
  for (size_t i = input_edges.size(); i < tracer.externals.size(); ++i) {
    const at::Tensor& tensor = tracer.externals[i].tensor;
    input_edges.push_back(tensor.grad_fn() ? torch::autograd::Edge() : edge_of(tensor));
  }
  note_mutations(tracer, input_edges);
  while (outputs_.size() < outputs.size()) add_output(tracer, outputs);
  if (is_differentiable_ && settings.nderivs > 1) {
    throw Refusal{"higher derivatives are left to eager autograd (nderivs=" +
                  std::to_string(settings.nderivs) + ")"};
  }
  if (is_differentiable_ && settings.nderivs == 1) {
    trace_backward(tracer, input_edges, outputs, derivative_);
    watch_shared_outputs();
  }
  graph_ = std::move(tracer.graph);
}

void Path::note_mutations(Tracer& tracer, const std::vector<torch::autograd::Edge>& input_edges) {
  for (size_t i = 0; i < tracer.externals.size(); ++i) {
    const Tracer::External& external = tracer.externals[i];
    const at::Tensor& tensor = external.tensor;
    if (!external.layout.matches(tensor) || storage_of(tensor) != external.storage ||
        tensor.storage_offset() != external.offset) {
      throw Refusal{"it changes the sizes, memory or requires_grad of an input or a parameter",
                    external.source, true};
    }
    if (version_of(tensor) == external.version) continue;
    if (!tracer.table.memory_of(tensor)->is_written) {
      throw Refusal{"an input or a parameter was changed without an operator", external.source,
                    true};
    }
    if (edge_of(tensor) != input_edges[i]) {
      throw Refusal{"it changes an input that requires a gradient in place", external.source};
    }
    changed_inputs_.push_back(i);
  }
}

void Path::add_output(Tracer& tracer, const Tensors& outputs) {
  const at::Tensor& tensor = outputs[outputs_.size()];
  Output output;
  for (size_t i = tracer.externals.size(); i-- > 0;) {
    if (tracer.externals[i].tensor.is_same(tensor)) output.same_input = i;
    if (tracer.externals[i].storage == storage_of(tensor)) output.base_input = i;
  }
  for (size_t i = outputs_.size(); i-- > 0;) {
    if (storage_of(outputs[i]) == storage_of(tensor)) output.base_output = i;
  }
  const bool has_history = tensor.requires_grad() && !output.same_input;
  if (has_history && output.base_input) {
    throw Refusal{"it returns a view of a tensor that requires a gradient; return a clone"};
  }
  if (has_history && !tensor.grad_fn()) {
    throw Refusal{"it returns a new tensor that requires a gradient"};
  }
  outputs_.push_back(output);
  derivative_.seeds.push_back(has_history ? std::optional(Stage::Target()) : std::nullopt);
  is_differentiable_ |= has_history;
}

// Autograd does not know that two outputs are views of one another, and so would miss what an
// in-place operator on one does to the other.
void Path::watch_shared_outputs() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::optional<size_t> base = outputs_[i].base_output;
    if (!base || !derivative_.seeds[i]) continue;
    for (const auto& stage : derivative_.stages) stage->watched_outputs.push_back(*base);
  }
}

void Path::label(const std::string& name, const std::vector<std::string>& inputs,
                 const std::vector<std::string>& modules_of_calls, const Tensors& constants) {
  graph_.name = name;
  std::unordered_set<std::string> taken;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::string text = inputs[i];
    std::ranges::replace_if(
        text, [](char letter) { return letter == '~' || !graph::is_name_character(letter); }, '_');
    if (text.find_first_not_of("0123456789") == std::string::npos) text.insert(0, "tensor");
    while (!taken.insert(text).second) text += "." + std::to_string(i);
    graph_[graph_.body.parameters.at(i)].name = text;
  }
  const auto place = [&](graph::Node& node) {
    node.origin.module = modules_of_calls.at(node.origin.call);
  };
  std::ranges::for_each(graph_.body.nodes, place);
  for (const auto& stage : derivative_.stages) {
    stage->constants = constants;
    for (auto& step : stage->gradients.steps) std::ranges::for_each(step.nodes, place);
    stage->gradients.frame.name = name + ".backward";
    stage->gradients.adopt_values(graph_.values);
  }
}

Tensors Path::finish(const std::shared_ptr<const Settings>& settings, const Tensors& inputs,
                     std::vector<c10::IValue> results,
                     const std::vector<uint64_t>& sequence_numbers) const {
  for (const size_t input : changed_inputs_) torch::autograd::impl::bump_version(inputs[input]);
  Tensors tensors;
  tensors.reserve(outputs_.size());
  for (const Output& output : outputs_) {
    at::Tensor tensor = std::move(results[tensors.size()]).toTensor();
    if (output.same_input) {
      tensors.push_back(inputs[*output.same_input]);
      continue;
    }
    // If backward has saved it too, it must not come to own its own history.
    if (tensor.use_count() > 1) tensor = tensor.variable_data();
    const at::Tensor* base = output.base_output ? &tensors[*output.base_output] : nullptr;
    if (output.base_input) base = &inputs[*output.base_input];
    if (base != nullptr && !base->is_inference() && !tensor.is_inference()) {
      tensor.unsafeGetTensorImpl()->set_version_counter(
          base->unsafeGetTensorImpl()->version_counter());
    }
    tensors.push_back(std::move(tensor));
  }
  if (is_differentiable_) {
    attach_history(derivative_, settings, inputs, tensors, results, sequence_numbers);
  }
  return tensors;
}

}  // namespace opscope::replay
