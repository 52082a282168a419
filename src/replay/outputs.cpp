#include "replay/outputs.h"

#include <cstring>

namespace opscope::replay {
namespace {

/// Null unless autograd knows it as a view.
const torch::autograd::DifferentiableViewMeta* view_meta_of(const at::Tensor& tensor) {
  const auto* meta = torch::autograd::impl::get_view_autograd_meta(tensor);
  return meta != nullptr && meta->has_bw_view() ? meta : nullptr;
}

torch::autograd::CreationMeta creation_of(const at::Tensor& tensor) {
  const auto* meta = view_meta_of(tensor);
  return meta != nullptr ? meta->get_creation_meta() : torch::autograd::CreationMeta::DEFAULT;
}

const c10::VariableVersion& counter_of(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->version_counter();
}

// A VariableVersion is a pointer to the count, and has no comparison.
bool share_version(const at::Tensor& a, const at::Tensor& b) {
  static_assert(sizeof(c10::VariableVersion) == sizeof(void*));
  const void* first = &counter_of(a);
  const void* second = &counter_of(b);
  return counter_of(a).enabled() && std::memcmp(first, second, sizeof(void*)) == 0;
}

/// The input that a value was derived from by views. Their memory would not tell: inputs may share
/// theirs in one call and not in the next.
std::optional<size_t> viewed_input(const Tracer& tracer, graph::ValueId value) {
  const graph::Block& body = tracer.graph.body;
  const c10::StorageImpl* storage = tracer.table.storage_of_value(value);
  if (std::ranges::count(tracer.externals, storage, &Tracer::External::storage) == 0) return {};
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (std::ranges::count(node->outputs, value) == 0) continue;
    std::optional<graph::ValueId> viewed;
    for_each_value(*node, [&](graph::ValueId input) {
      if (!viewed && tracer.table.storage_of_value(input) == storage) viewed = input;
    });
    value = viewed.value_or(value);
  }
  const auto found = std::ranges::find(body.parameters, value);
  if (found != body.parameters.end()) return found - body.parameters.begin();
  throw FallbackReason{
      "it returns a tensor that shares an input's memory in a way that was not seen"};
}

}  // namespace

Outputs::Outputs(Tracer& tracer, Tensors& tensors) : returned_count_(tensors.size()) {
  while (outputs_.size() < tensors.size()) {
    outputs_.push_back(describe(tracer, tensors, outputs_.size()));
  }
  input_views_.finish(tracer);
}

Outputs::Output Outputs::describe(Tracer& tracer, Tensors& tensors, size_t position) {
  const at::Tensor tensor = tensors[position];
  const graph::ValueId value = tracer.result(tensor);
  tracer.graph.body.results.emplace_back().content = value;
  for (size_t i = 0; i < tracer.externals.size(); ++i) {
    if (tracer.externals[i].tensor.is_same(tensor)) return {.same_input = i};
  }
  const std::optional<size_t> input = viewed_input(tracer, value);
  if (tensor.requires_grad() && input) {
    return {.input_view = input_views_.add(tracer, tensor, value, *input)};
  }
  if (tensor.requires_grad() && !tensor.grad_fn()) {
    throw FallbackReason{
        tensor.is_view() ? "it returns a view, made under no_grad, of a tensor that has a history"
                         : "it returns a new tensor that requires a gradient"};
  }
  Output output = {.view = describe_view(tracer, tensors, position, input),
                   .has_history = tensor.requires_grad()};
  if (output.view) return output;
  if (input && share_version(tensor, tracer.externals[*input].tensor)) {
    output.same_version = {true, *input};
  }
  for (size_t i = 0; i < position && !output.same_version; ++i) {
    if (!outputs_[i].view && share_version(tensor, tensors[i])) output.same_version = {false, i};
  }
  return output;
}

std::optional<Outputs::ViewOutput> Outputs::describe_view(const Tracer& tracer, Tensors& tensors,
                                                          size_t position,
                                                          std::optional<size_t> input) {
  const auto* meta = view_meta_of(tensors[position]);
  if (meta == nullptr) return {};
  const torch::autograd::ViewInfo& info = meta->get_backward_view();
  ViewOutput view = {{false, 0}, meta->get_creation_meta(), CreationMeta::DEFAULT};
  if (info.has_view_fn()) {
    view.function = info.view_fn().clone_and_set();
    view.inverse = info.rev_view_fn();
  }
  if (input) {
    const at::Tensor& given = tracer.externals[*input].tensor;
    if (given.is_view() ? given._base().is_same(info.base_) : given.is_same(info.base_)) {
      if (given.is_view() && view.function) {  // That starts from the traced input's own base.
        throw FallbackReason{
            "it returns a view of another dtype or sign, of an input that is a view"};
      }
      view.base = {true, *input};
      view.creation_of_base = creation_of(given);
      return view;
    }
  }
  if (!tracer.table.find(info.base_)) {  // An operator made it, and kept it to itself.
    const auto is_sibling = [&](const at::Tensor& other) {
      return is_plain(other) && storage_of(other) == storage_of(info.base_);
    };
    if (std::ranges::count_if(tensors, is_sibling) == 1) return {};
    throw FallbackReason{"it returns several views of a tensor that no operator returned"};
  }
  const auto is_base = [&](const at::Tensor& other) { return other.is_same(info.base_); };
  view.base.index = std::ranges::find_if(tensors, is_base) - tensors.begin();
  if (view.base.index == tensors.size()) tensors.push_back(info.base_);
  return view;
}

bool Outputs::accepts(const Tensors& inputs) const {
  return std::ranges::all_of(outputs_, [&](const Output& output) {
    return !output.view || !output.view->base.is_input ||
           creation_of(inputs[output.view->base.index]) == output.view->creation_of_base;
  });
}

at::Tensor Outputs::make_view(const ViewOutput& view, const at::Tensor& base,
                              const at::Tensor& tensor) {
  auto function = view.function ? view.function->clone_and_set() : nullptr;
  const auto* meta = view_meta_of(base);
  return torch::autograd::make_variable_differentiable_view(
      tensor.variable_data(),
      meta != nullptr
          ? meta->get_backward_view().chain(base, tensor, std::move(function), view.inverse)
          : torch::autograd::ViewInfo(base, std::move(function), view.inverse),
      std::nullopt, /*shared_view_info=*/true, view.creation);
}

Tensors Outputs::take(std::vector<c10::IValue>& results, const Tensors& inputs) const {
  Tensors tensors;
  tensors.reserve(outputs_.size());
  const Registers input_views = input_views_.make(inputs);
  const auto at = [&](TensorSource source) -> const at::Tensor& {
    return (source.is_input ? inputs : tensors)[source.index];
  };
  for (const Output& output : outputs_) {
    at::Tensor tensor = std::move(results[tensors.size()]).toTensor();
    if (output.same_input) {
      tensor = inputs[*output.same_input];
    } else if (output.input_view) {
      tensor = input_views[*output.input_view].toTensor();
    } else if (!output.view && tensor.use_count() > 1) {
      // If backward has saved it too, it must not come to own its own history.
      tensor = tensor.variable_data();
    }
    if (output.same_version && !tensor.is_inference()) {
      tensor.unsafeGetTensorImpl()->set_version_counter(counter_of(at(*output.same_version)));
    }
    tensors.push_back(std::move(tensor));
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (const auto& view = outputs_[i].view)
      tensors[i] = make_view(*view, at(view->base), tensors[i]);
  }
  return tensors;
}

}  // namespace opscope::replay
