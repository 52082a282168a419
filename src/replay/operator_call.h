// One node's call of one of torch's operators, prepared so that a run only fills in the tensors.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "replay/values.h"

namespace opscope::replay {

/// A graph's values during a run, by their ids.
using Registers = std::vector<c10::IValue>;

/// Flattens the lists of tensors among an operator's results: a node has an output for each tensor.
void flatten_results(torch::jit::Stack& stack);

class OperatorCall {
 public:
  /// `register_of` numbers the values. Throws GraphError if the node does not fit a schema.
  OperatorCall(const graph::Node& node, c10::function_ref<uint32_t(graph::ValueId)> register_of);

  /// Leaves the results on `stack`, which must be empty. Call it below autograd and autocast.
  void run(const Registers& registers, torch::jit::Stack& stack) const;

 private:
  static constexpr uint32_t kLiteral = UINT32_MAX;

  struct PreparedArgument {
    uint32_t source = kLiteral;  // A register.
    c10::IValue literal = {};
    c10::TypePtr element_type = nullptr;  // Of a list that has values among its elements.
    std::vector<PreparedArgument> elements = {};
  };

  static PreparedArgument prepare(const graph::Operand& operand, const c10::TypePtr& type,
                                  c10::function_ref<uint32_t(graph::ValueId)> register_of);
  static c10::IValue list_of(const PreparedArgument& argument, const Registers& registers);
  void call_in_context(torch::jit::Stack& stack) const;
  [[nodiscard]] c10::OperatorHandle current_operator() const;

  c10::OperatorHandle op_;
  std::vector<PreparedArgument> arguments_;
  bool returns_lists_ = false;
  std::unique_ptr<const c10::FunctionSchema> custom_schema_;  // Of an opaque operator.
  std::optional<std::pair<at::DeviceType, at::ScalarType>> autocast_;
};

}  // namespace opscope::replay
