#include "replay/path.h"

#include <torch/csrc/autograd/variable.h>

#include <unordered_set>

#include "graph/text.h"
#include "replay/backward_tracer.h"

namespace opscope::replay {

Path::Path(Tracer& tracer, Tensors outputs, Edges input_edges, const TraceSettings& settings)
    : outputs_(tracer, outputs) {
  // The rest are leaves, or caused a fallback.
  for (size_t i = input_edges.size(); i < tracer.externals.size(); ++i) {
    const at::Tensor& tensor = tracer.externals[i].tensor;
    input_edges.push_back(tensor.grad_fn() ? torch::autograd::Edge() : edge_of(tensor));
  }
  note_mutations(tracer, input_edges);
  for (size_t i = 0; i < outputs.size(); ++i) {
    derivative_.output_targets.emplace_back();
    if (outputs_.has_history(i)) derivative_.output_targets.back().emplace();
    is_differentiable_ |= outputs_.has_history(i);
  }
  if (is_differentiable_ && settings.nderivs > 1) {
    throw FallbackReason{"higher derivatives are left to eager autograd (nderivs=" +
                         std::to_string(settings.nderivs) + ")"};
  }
  if (is_differentiable_ && settings.nderivs == 1) {
    trace_backward(tracer, input_edges, outputs, derivative_);
  }
  graph_ = std::move(tracer.graph);
}

void Path::note_mutations(Tracer& tracer, const Edges& input_edges) {
  for (size_t i = 0; i < tracer.externals.size(); ++i) {
    const Tracer::External& external = tracer.externals[i];
    const at::Tensor& tensor = external.tensor;
    if (!external.metadata.matches(tensor) || storage_of(tensor) != external.storage ||
        tensor.storage_offset() != external.offset) {
      throw FallbackReason{
          "it changes the sizes, memory or requires_grad of an input or a parameter",
          external.source, true};
    }
    if (version_of(tensor) == external.version) continue;
    if (!tracer.table.storage_info(tensor)->is_written) {
      throw FallbackReason{"an input or a parameter was changed without an operator",
                           external.source, true};
    }
    if (edge_of(tensor) != input_edges[i]) {
      throw FallbackReason{"it changes an input that requires a gradient in place",
                           external.source};
    }
    changed_inputs_.push_back(i);
  }
}

void Path::label(const std::string& name, const std::vector<std::string>& inputs,
                 const std::vector<std::string>& modules_of_calls, const Tensors& constants,
                 const std::shared_ptr<CompileFailure>& failure) {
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
    stage->failure = failure;
    for (auto& step : stage->gradients.steps) {
      step.for_each_formula([&](auto& nodes) { std::ranges::for_each(nodes, place); });
    }
    stage->gradients.empty_graph.name = name + ".backward";
    stage->gradients.copy_values(graph_.values);
  }
}

void Path::bump_versions(const Tensors& inputs) const {
  for (const size_t input : changed_inputs_) torch::autograd::impl::bump_version(inputs[input]);
}

Tensors Path::finish(const std::shared_ptr<const TraceSettings>& settings, const Tensors& inputs,
                     std::vector<c10::IValue> results,
                     const std::vector<uint64_t>& sequence_numbers) const {
  Tensors tensors = outputs_.take(results, inputs);
  if (is_differentiable_) {
    attach_history(derivative_, settings, inputs, tensors, results, sequence_numbers);
  }
  tensors.resize(output_count());
  return tensors;
}

}  // namespace opscope::replay
