#include "graph/onnx/emitter.h"

#include <numeric>

namespace opscope::graph {

void Emitter::unsupported(const std::string& why) const {
  const std::string place = node.origin.source.empty() ? "" : " at " + node.origin.source;
  throw GraphError(node.op + place + " cannot be exported to ONNX: " + why);
}

bool Emitter::has(std::string_view input) const {
  const Operand* operand = node.find(input);
  return operand != nullptr && !operand->is_none();
}

int64_t Emitter::integer(std::string_view input) const {
  const auto* exact = node.at(input).get<int64_t>();
  return exact != nullptr ? *exact : static_cast<int64_t>(node.at(input).number());
}

int64_t Emitter::axis(std::string_view input) const {
  const auto rank = static_cast<int64_t>(type("self").shape().size());
  const int64_t dimension = integer(input);
  if (dimension < -rank || dimension >= rank) unsupported("its tensor has no such dimension");
  return dimension < 0 ? dimension + rank : dimension;
}

ValueId Emitter::tensor(const Operand& operand, const std::string& dtype) {
  if (operand.is_number()) return emit("Constant", {}, {{"value", operand}, {"dtype", {dtype}}});
  if (operand.get<ValueId>() == nullptr) unsupported("an input is neither a tensor nor a number");
  const std::optional<ValueId> value = lowered_[index_of(operand.as<ValueId>())];
  if (!value) {
    unsupported("it uses an operator's extra output, or a tensor changed through another view");
  }
  return dtype.empty() || dtype == type(operand).dtype ? *value : cast(*value, dtype);
}

ValueId Emitter::integers(const Dimensions& values) {
  return emit("Constant", {}, {{"value", Operand::of(values)}, {"dtype", {"int64"}}});
}

ValueId Emitter::cast(ValueId value, const std::string& dtype) {
  return emit("Cast", {value}, {{"to", {dtype}}});
}

ValueId Emitter::reshape(ValueId value, const Dimensions& sizes) {
  return emit("Reshape", {value, integers(sizes)}, {{"allowzero", {int64_t{1}}}});
}

ValueId Emitter::transpose(ValueId value, size_t rank, size_t a, size_t b) {
  Dimensions order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(a), order.at(b));
  return emit("Transpose", {value}, {{"perm", Operand::of(order)}});
}

ValueId Emitter::emit(const std::string& op, const std::vector<ValueId>& inputs,
                      std::vector<Input> attributes) {
  attributes.insert(attributes.begin(), Input{"inputs", Operand::of(inputs)});
  emitted_.push_back({"onnx::" + op, std::move(attributes)});
  emitted_.back().origin = node.origin;
  return add_outputs(1)[0];
}

std::vector<ValueId> Emitter::add_outputs(size_t outputs) {
  std::vector<ValueId>& values = emitted_.back().outputs;
  while (values.size() < outputs) {
    values.push_back(graph_.add({}, "onnx~" + std::to_string(graph_.values.size())));
  }
  return values;
}

}  // namespace opscope::graph
