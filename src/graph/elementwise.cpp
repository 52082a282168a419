#include "graph/elementwise.h"

#include <unordered_map>

namespace opscope::graph {
namespace {

struct ElementwiseRule {
  Elementwise::Op op;
  std::array<const char*, 3> operands = {"self"};
  const char* k = nullptr;
  double k_sign = 1;
};

const std::unordered_map<std::string_view, ElementwiseRule>& elementwise_rules() {
  using enum Elementwise::Op;
  static const std::unordered_map<std::string_view, ElementwiseRule> rules = {
      {"aten::add.Tensor", {kAdd, {"self", "other"}, "alpha"}},
      {"aten::add.Scalar", {kAdd, {"self", "other"}, "alpha"}},
      {"aten::sub.Tensor", {kAdd, {"self", "other"}, "alpha", -1}},
      {"aten::sub.Scalar", {kAdd, {"self", "other"}, "alpha", -1}},
      {"aten::rsub.Tensor", {kAdd, {"other", "self"}, "alpha", -1}},
      {"aten::rsub.Scalar", {kAdd, {"other", "self"}, "alpha", -1}},
      {"aten::mul.Tensor", {kMul, {"self", "other"}}},
      {"aten::mul.Scalar", {kMul, {"self", "other"}}},
      {"aten::div.Tensor", {kDiv, {"self", "other"}}},
      {"aten::div.Scalar", {kDiv, {"self", "other"}}},
      {"aten::pow.Tensor_Scalar", {kPow, {"self"}, "exponent"}},
      {"aten::maximum", {kMaximum, {"self", "other"}}},
      {"aten::minimum", {kMinimum, {"self", "other"}}},
      {"aten::clamp_min", {kMaximum, {"self", "min"}}},
      {"aten::clamp_max", {kMinimum, {"self", "max"}}},
      {"aten::clamp", {kClamp, {"self", "min", "max"}}},
      {"aten::hardtanh", {kClamp, {"self", "min_val", "max_val"}}},
      {"aten::neg", {kNeg}},
      {"aten::abs", {kAbs}},
      {"aten::relu", {kRelu}},
      {"aten::sigmoid", {kSigmoid}},
      {"aten::silu", {kSilu}},
      {"aten::tanh", {kTanh}},
      {"aten::exp", {kExp}},
      {"aten::log", {kLog}},
      {"aten::erf", {kErf}},
      {"aten::sin", {kSin}},
      {"aten::cos", {kCos}},
      {"aten::sqrt", {kSqrt}},
      {"aten::rsqrt", {kRsqrt}},
      {"aten::reciprocal", {kReciprocal}},
      {"aten::tanh_backward", {kTanhBackward, {"grad_output", "output"}}},
      {"aten::sigmoid_backward", {kSigmoidBackward, {"grad_output", "output"}}},
      {"aten::threshold_backward", {kThresholdBackward, {"grad_output", "self"}, "threshold"}},
  };
  return rules;
}

}  // namespace

std::optional<Elementwise> as_elementwise(const Node& node) {
  using enum Elementwise::Op;
  const auto found = elementwise_rules().find(node.op);
  if (found == elementwise_rules().end() || node.outputs.size() != 1) return std::nullopt;
  const ElementwiseRule& rule = found->second;
  Elementwise result = {rule.op};
  size_t count = 0;
  for (const char* name : rule.operands) {
    if (name == nullptr) break;
    const Operand* operand = node.find(name);
    if (operand == nullptr) return std::nullopt;
    if (operand->is_none() && rule.op == kClamp) {
      result.op = std::string_view(name) == "min" ? kMinimum : kMaximum;
    } else if (operand->is_number() || operand->get<ValueId>() != nullptr) {
      result.operands[count++] = operand;
    } else {
      return std::nullopt;
    }
  }
  if (rule.op == kClamp && count < 2) return std::nullopt;
  if (rule.k != nullptr) {
    const Operand* k = node.find(rule.k);
    if (k == nullptr || !k->is_number()) return std::nullopt;
    result.k = rule.k_sign * k->number();
  }
  if (rule.op != kPow || result.k == 2 || result.k == 3) return result;
  // The other exponents for which torch has a kernel of their own.
  if (result.k == 0.5) return Elementwise{kSqrt, result.operands};
  if (result.k == -0.5) return Elementwise{kRsqrt, result.operands};
  if (result.k == -1) return Elementwise{kReciprocal, result.operands};
  return std::nullopt;
}

}  // namespace opscope::graph
