#include "graph/ir.h"

#include <algorithm>
#include <bit>

namespace opscope::graph {

Operand Operand::of(const Dimensions& numbers) {
  OperandList list(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) list[i].content = numbers[i];
  return {std::move(list)};
}

Operand Operand::of(const std::vector<ValueId>& values) {
  OperandList list(values.size());
  for (size_t i = 0; i < values.size(); ++i) list[i].content = values[i];
  return {std::move(list)};
}

bool Operand::is_number() const {
  return get<bool>() != nullptr || get<int64_t>() != nullptr || get<double>() != nullptr;
}

double Operand::number() const {
  if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
  if (const auto* integer = get<int64_t>()) return static_cast<double>(*integer);
  return as<double>();
}

Dimensions Operand::integers() const {
  Dimensions numbers;
  for (const Operand& element : as<OperandList>()) numbers.push_back(element.as<int64_t>());
  return numbers;
}

bool Operand::operator==(const Operand& other) const {
  const double* mine = get<double>();
  const double* theirs = other.get<double>();
  if (mine == nullptr || theirs == nullptr) return content == other.content;
  return std::bit_cast<uint64_t>(*mine) == std::bit_cast<uint64_t>(*theirs);
}

const Operand* Node::find(std::string_view name) const {
  for (const Input& input : inputs) {
    if (input.name == name) return &input.operand;
  }
  return nullptr;
}

const Operand& Node::at(std::string_view name) const {
  if (const Operand* operand = find(name)) return *operand;
  throw GraphError(op + " has no input named " + std::string(name));
}

std::string_view Node::aten_name() const {
  constexpr std::string_view kPrefix = "aten::";
  if (!op.starts_with(kPrefix)) return {};
  return std::string_view(op).substr(0, op.find('.')).substr(kPrefix.size());
}

bool Node::mutates() const {
  return std::ranges::any_of(inputs, [](const Input& input) { return writes(input.access); });
}

bool Node::is_pure() const {
  // An operator without outputs is there to check something.
  return effect == Effect::kNone && !outputs.empty() && op != kIf && !mutates();
}

ValueId Graph::add(Type type, std::string value_name) {
  if (value_name.empty()) value_name = std::to_string(values.size());
  values.push_back({std::move(value_name), std::move(type)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::derive(ValueId original) {
  const Value& value = (*this)[original];
  const std::string stem = value.name.substr(0, value.name.find('~'));
  return add(value.type, stem + "~" + std::to_string(values.size()));
}

std::vector<ValueId> Graph::value_ids() const {
  std::vector<ValueId> ids(values.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<ValueId>(i);
  return ids;
}

}  // namespace opscope::graph
