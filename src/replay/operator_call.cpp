#include "replay/operator_call.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

namespace opscope::replay {
namespace {

c10::OperatorHandle find_operator(const std::string& name) {
  const size_t dot = name.find('.');
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  const auto op = c10::Dispatcher::singleton().findSchema({name.substr(0, dot), overload});
  if (!op) throw graph::GraphError("torch has no operator " + name);
  return *op;
}

}  // namespace

void flatten_results(torch::jit::Stack& stack) {
  for (c10::IValue& result : std::exchange(stack, {})) {
    if (result.isTensorList() || result.isOptionalTensorList()) {
      stack.insert(stack.end(), result.toListRef().begin(), result.toListRef().end());
    } else {
      stack.push_back(std::move(result));
    }
  }
}

OperatorCall::OperatorCall(const graph::Node& node,
                           c10::function_ref<uint32_t(graph::ValueId)> register_of)
    : op_(find_operator(node.op)) {
  if (node.effect == graph::Effect::kOpaque) {
    custom_schema_ = std::make_unique<c10::FunctionSchema>(op_.schema());
  }
  for (const c10::Argument& formal : op_.schema().arguments()) {
    arguments_.push_back(prepare(node.at(formal.name()), formal.real_type(), register_of));
  }
  for (const c10::Argument& result : op_.schema().returns()) {
    returns_lists_ |= !result.type()->containedTypes().empty();
  }
  if (!node.autocast.empty()) {
    const size_t colon = node.autocast.find(':');
    autocast_ = {at::Device(node.autocast.substr(0, colon)).type(),
                 dtype_named(node.autocast.substr(colon + 1))};
  }
}

OperatorCall::PreparedArgument OperatorCall::prepare(
    const graph::Operand& operand, const c10::TypePtr& type,
    c10::function_ref<uint32_t(graph::ValueId)> register_of) {
  if (const auto* value = operand.get<graph::ValueId>()) return {register_of(*value)};
  bool has_values = false;
  for_each_value(operand, [&](graph::ValueId) { has_values = true; });
  if (!has_values) return {kLiteral, from_literal(operand, type)};
  PreparedArgument argument = {.element_type = without_optional(type)->containedType(0)};
  for (const graph::Operand& element : operand.as<graph::OperandList>()) {
    argument.elements.push_back(prepare(element, argument.element_type, register_of));
  }
  return argument;
}

c10::IValue OperatorCall::list_of(const PreparedArgument& argument, const Registers& registers) {
  c10::impl::GenericList list(argument.element_type);
  list.reserve(argument.elements.size());
  for (const PreparedArgument& element : argument.elements) {
    list.push_back(element.source == kLiteral ? element.literal : registers[element.source]);
  }
  return list;
}

void OperatorCall::run(const Registers& registers, torch::jit::Stack& stack) const {
  for (const PreparedArgument& argument : arguments_) {
    if (argument.source != kLiteral) {
      stack.push_back(registers[argument.source]);
    } else if (argument.elements.empty()) {
      stack.push_back(argument.literal);
    } else {
      stack.push_back(list_of(argument, registers));
    }
  }
  if (custom_schema_ || autocast_) {
    call_in_context(stack);
  } else {
    op_.callBoxed(stack);
  }
  if (returns_lists_) flatten_results(stack);
}

void OperatorCall::call_in_context(torch::jit::Stack& stack) const {
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  // A custom operator may have no kernel but the one for autograd.
  if (custom_schema_ && !c10::InferenceMode::is_enabled()) {
    keys.excluded_ = keys.excluded_ - c10::autograd_dispatch_keyset;
  }
  const c10::impl::ForceDispatchKeyGuard forced(keys);
  const at::AutoGradMode grad_mode(!custom_schema_ && at::GradMode::is_enabled());
  const c10::OperatorHandle op = current_operator();
  if (!autocast_) return op.callBoxed(stack);
  const at::DeviceType device = autocast_->first;
  const at::ScalarType dtype = at::autocast::get_autocast_dtype(device);
  const bool caches = at::autocast::is_autocast_cache_enabled();
  const auto restore = c10::make_scope_exit([&] {
    at::autocast::set_autocast_dtype(device, dtype);
    at::autocast::set_autocast_cache_enabled(caches);
  });
  at::autocast::set_autocast_enabled(device, true);
  at::autocast::set_autocast_dtype(device, autocast_->second);
  at::autocast::set_autocast_cache_enabled(false);
  op.callBoxed(stack);
}

// A custom operator's library may be destroyed, or defined anew, as when a notebook's cell is
// rerun.
c10::OperatorHandle OperatorCall::current_operator() const {
  if (!custom_schema_) return op_;
  const auto op = c10::Dispatcher::singleton().findSchema(custom_schema_->operator_name());
  if (op && op->schema() == *custom_schema_) return *op;
  C10_THROW_ERROR(Error, custom_schema_->name() + " is no longer the operator that was traced");
}

}  // namespace opscope::replay
