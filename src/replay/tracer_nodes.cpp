// How the tracer turns an operator's arguments and results into a node and its guards.
#include <ATen/autocast_mode.h>

#include "replay/tracer.h"

namespace opscope::replay {
namespace {

std::string live_autocast(at::DeviceType device) {
  if (!at::autocast::is_autocast_available(device) || !at::autocast::is_autocast_enabled(device)) {
    return {};
  }
  return at::Device(device).str() + ":" + dtype_name(at::autocast::get_autocast_dtype(device));
}

void require_plain(const at::Tensor& tensor) {
  if (is_plain(tensor)) return;
  throw FallbackReason{
      "it uses a tensor that is sparse, nested, quantized, dual, meta or a subclass"};
}

}  // namespace

graph::ValueId Tracer::add_external(const at::Tensor& tensor) {
  const graph::ValueId value = graph.add(type_of(tensor));
  graph.body.parameters.push_back(value);
  externals.push_back({tensor,
                       TensorMetadata(tensor),
                       tensor.storage_offset(),
                       storage_of(tensor),
                       version_of(tensor),
                       {}});
  if (table.find(tensor)) return value;  // An argument that an earlier path also captured.
  table.bind(tensor, value).is_external = true;
  return value;
}

graph::ValueId Tracer::add_constant(const at::Tensor& tensor) {
  require_plain(tensor);
  if (!tensor.storage().resizable()) {
    throw FallbackReason{"it makes a tensor from a NumPy array, whose contents may change"};
  }
  graph::Type type = type_of(tensor);
  type.strides = graph::contiguous_strides(type.shape());
  const graph::ValueId constant = graph.add(type);
  const graph::ValueId copy = graph.add(type);
  std::vector<graph::Node>& nodes = graph.body.nodes;
  nodes.push_back(
      {std::string(graph::kConstant), {{"id", {constants_.intern(tensor)}}}, {constant}});
  nodes.push_back({"aten::lift_fresh_copy", {{"self", {constant}}}, {copy}});
  nodes.end()[-2].origin = nodes.back().origin = origin();
  table.bind(tensor, copy);
  return copy;
}

graph::ValueId Tracer::value_of(const at::Tensor& tensor) {
  require_plain(tensor);
  if (const auto known = table.find(tensor)) {
    if (!table.is_unchanged(tensor))
      throw FallbackReason{"a tensor was changed without an operator"};
    return *known;
  }
  const TensorTable::StorageInfo* memory = table.storage_info(tensor);
  const bool is_inner = memory != nullptr && !memory->is_external;
  if (is_inner || is_in_backward()) {
    if (const auto alias = table.find_alias(tensor)) return *alias;
  }
  // torch's own code wraps numbers without the dispatcher.
  if (composite_depth_ > 0 && memory == nullptr && tensor.dim() == 0) return add_constant(tensor);
  if (is_in_backward())
    throw FallbackReason{"backward uses a tensor that forward was not seen to make"};
  if (is_inner || composite_depth_ > 0)
    throw FallbackReason{"a tensor was made without an operator"};
  if (tensor.grad_fn())
    throw FallbackReason{"it uses a tensor with a history that is not an argument"};
  const graph::ValueId captured = add_external(tensor);
  externals.back().source = origin().source;
  return captured;
}

graph::Operand Tracer::operand_of(const c10::IValue& value, const c10::TypePtr& type) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return {};
    if (!tensor.unsafeGetTensorImpl()->is_wrapped_number()) return {value_of(tensor)};
    return operand_of(tensor.item(), nullptr);
  }
  if (value.isTensorList() || value.isOptionalTensorList()) {
    graph::OperandList list;
    for (const c10::IValue& element : value.toListRef())
      list.push_back(operand_of(element, nullptr));
    return {std::move(list)};
  }
  if (std::optional<graph::Operand> literal = to_literal(value, type)) return std::move(*literal);
  throw FallbackReason{"an operator takes or gives a " + value.tagKind() +
                       ", which a graph cannot hold"};
}

void Tracer::require_traced_contents(const at::Tensor& tensor) {
  if (table.has_traced_contents(tensor)) return;
  throw FallbackReason{
      "it reads memory that no operator wrote; register the kernel that fills it with "
      "torch.library"};
}

graph::Node Tracer::describe(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  graph::Node node = {c10::toString(op.operator_name())};
  node.origin = origin();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& formal = op.schema().arguments()[i];
    node.inputs.push_back({formal.name(), operand_of(arguments[i], formal.real_type())});
  }
  mark_effects(op, node);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_written = writes(node.inputs[i].access);
    const bool is_viewed = op.schema().arguments()[i].alias_info() != nullptr && !is_written;
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      if (node.autocast.empty()) node.autocast = live_autocast(tensor.device().type());
      TensorTable::StorageInfo* memory = table.storage_info(tensor);
      if (memory == nullptr) return;
      if (is_written && is_in_backward() && is_forward(memory->first)) {
        throw FallbackReason{"backward changes a tensor of forward's"};
      }
      // A custom operator that is given an empty tensor is there to fill it.
      const bool may_fill = is_written || node.effect == graph::Effect::kOpaque;
      if (may_fill && memory->initial_contents == InitialContents::kUninitialized)
        memory->initial_contents = InitialContents::kComputed;
      if (!is_viewed && reads_contents(node)) require_traced_contents(tensor);
      memory->is_written |= may_fill;
      depends_on_offsets |= memory->is_external && ignores_offset(node);
    });
  }
  return node;
}

void Tracer::complete(const c10::OperatorHandle& op, graph::Node node,
                      c10::ArrayRef<c10::IValue> arguments, const Stack& results) {
  const bool is_opaque = node.effect == graph::Effect::kOpaque;
  const bool sizes_vary = has_varying_sizes(op, node, graph);
  std::vector<const c10::StorageImpl*> storages;
  std::vector<graph::Node> guards;
  for (const c10::IValue& result : results) {
    const bool is_tensor = result.isTensor() && result.toTensor().defined();
    if (is_tensor) require_plain(result.toTensor());
    const graph::ValueId value = node.outputs.emplace_back(graph.add(type_of(result)));
    if (is_tensor) {
      const at::Tensor& tensor = result.toTensor();
      storages.push_back(storage_of(tensor));
      if (table.bind(tensor, value).first == value)
        table.set_initial_contents(tensor, initial_contents_of(node));
      if (!sizes_vary) continue;
      guards.push_back({std::string(graph::kGuardShape),
                        {{"value", {value}},
                         {"sizes", graph::Operand::of(tensor.sizes().vec())},
                         {"strides", graph::Operand::of(tensor.strides().vec())}}});
    } else if (!result.isTensor() || is_opaque) {
      guards.push_back({std::string(graph::kGuard),
                        {{"value", {value}}, {"equals", operand_of(result, nullptr)}}});
    }
  }
  // Some operators return views without saying so, and so what they did is what counts.
  for (size_t i = 0; i < arguments.size(); ++i) {
    graph::Access& access = node.inputs[i].access;
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      if (std::ranges::count(storages, storage_of(tensor)) == 0) return;
      access = writes(access) ? graph::Access::kInPlace : graph::Access::kView;
    });
  }
  if (!is_in_backward()) {
    if (!guards.empty()) require_undoable();
    has_irreversible_effect_ |= is_opaque && results.empty() && !node.mutates();
  }
  for (graph::Node& guard : guards) guard.origin = node.origin;
  graph.body.nodes.push_back(std::move(node));
  std::ranges::move(guards, std::back_inserter(graph.body.nodes));
}

void Tracer::require_undoable() const {
  if (!has_irreversible_effect_) return;
  throw FallbackReason{
      "it depends on a tensor's values after a custom operator that cannot be undone"};
}

}  // namespace opscope::replay
