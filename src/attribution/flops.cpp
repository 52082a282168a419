#include "attribution/flops.h"

#include <algorithm>

#include "attribution/tensor_sizes.h"

namespace opscope::attribution {
namespace {

template <size_t kLeft>
double matrix_product_flops(Arguments arguments) {
  const Sizes left = sizes_at(arguments, kLeft);
  const Sizes right = sizes_at(arguments, kLeft + 1);
  if (left.empty() || right.empty()) return 0;
  return 2 * product_of(left) * static_cast<double>(right.size() > 1 ? right.back() : 1);
}

/// Each weight is applied once at each position of the smaller side, in each sample.
double convolution_flops_at(Sizes smaller_side, Sizes weight) {
  if (weight.size() < 3 || smaller_side.size() != weight.size()) return 0;
  return 2 * static_cast<double>(smaller_side[0]) * product_of(smaller_side.subspan(2)) *
         product_of(weight);
}

// input, weight, bias, stride, padding, dilation, transposed
double convolution_flops(Arguments arguments) {
  const auto transposed = numbers_at(arguments, 6);
  if (transposed.empty()) return 0;
  const std::vector<int64_t> output = convolution_output(arguments);
  return convolution_flops_at(transposed[0] != 0 ? sizes_at(arguments, 0) : output,
                              sizes_at(arguments, 1));
}

// grad_output, input, weight, bias_sizes, stride, padding, dilation, transposed, output_padding,
// groups, output_mask
double convolution_backward_flops(Arguments arguments) {
  const auto transposed = numbers_at(arguments, 7);
  const auto wanted = numbers_at(arguments, 10);
  if (transposed.empty() || wanted.size() < 2) return 0;
  return (wanted[0] + wanted[1]) *
         convolution_flops_at(sizes_at(arguments, transposed[0] != 0 ? 1 : 0),
                              sizes_at(arguments, 2));
}

/// Backward recomputes the scores, then makes two products of each kind. `kLengthAxis` counts from
/// the end.
template <bool kIsBackward, ptrdiff_t kLengthAxis = 2>
double attention_flops(Arguments arguments) {
  const Sizes query = sizes_at(arguments, kIsBackward ? 1 : 0);
  const Sizes value = sizes_at(arguments, kIsBackward ? 3 : 2);
  if (std::ssize(query) < kLengthAxis || std::ssize(value) < kLengthAxis) return 0;
  const double scores =
      product_of(query.first(query.size() - 1)) * static_cast<double>(value.end()[-kLengthAxis]);
  return 2 * scores *
         (static_cast<double>(query.back()) * (kIsBackward ? 3 : 1) +
          static_cast<double>(value.back()) * (kIsBackward ? 2 : 1));
}

/// The kernels under scaled_dot_product_attention. Sequences that are packed into one come with
/// their offsets, whose values are not recorded.
template <bool kIsBackward, size_t kOffsets>
double attention_kernel_flops(Arguments arguments) {
  const bool is_packed = arguments.size() <= kOffsets || !sizes_at(arguments, kOffsets).empty();
  return is_packed ? 0 : attention_flops<kIsBackward, 3>(arguments);
}

/// Each weight is applied once to each token. Backward does that for inputs and for weights.
double recurrent_flops_at(Sizes input, double weights, int passes) {
  return input.size() < 2 ? 0 : 2 * passes * product_of(input.first(input.size() - 1)) * weights;
}

template <int kPasses>
double recurrent_layer_flops(Arguments arguments) {
  const Sizes input_weight = sizes_at(arguments, 1);
  const Sizes hidden_weight = sizes_at(arguments, 2);
  if (input_weight.size() != 2 || hidden_weight.size() != 2) return 0;
  return recurrent_flops_at(sizes_at(arguments, 0),
                            product_of(input_weight) + product_of(hidden_weight), kPasses);
}

/// All the layers at once, with a list of their weights and biases.
template <int kPasses>
double recurrent_stack_flops(Arguments arguments) {
  if (arguments.size() < 2) return 0;
  double weights = 0;
  for (const TensorType& it : arguments[1].tensors) {
    if (it.sizes.size() == 2) weights += product_of(it.sizes);
  }
  return recurrent_flops_at(sizes_at(arguments, 0), weights, kPasses);
}

FlopFormula formula_of(std::string_view name) {
  const auto is_any = [name](auto... names) { return ((name == names) || ...); };
  if (is_any("mm", "bmm", "mv", "_scaled_mm", "_int_mm")) return matrix_product_flops<0>;
  if (is_any("addmm", "addmm_", "baddbmm", "baddbmm_", "addbmm", "addmv", "_addmm_activation")) {
    return matrix_product_flops<1>;
  }
  if (is_any("convolution", "_convolution")) return convolution_flops;
  if (name == "convolution_backward") return convolution_backward_flops;
  // The math variant is counted by the products that it runs.
  if (name.starts_with("_scaled_dot_product_") && name.find("_math") == std::string_view::npos) {
    return name.ends_with("_backward") ? attention_flops<true> : attention_flops<false>;
  }
  if (name == "_flash_attention_forward") return attention_kernel_flops<false, 3>;
  if (name == "_flash_attention_backward") return attention_kernel_flops<true, 6>;
  if (name == "_efficient_attention_forward") return attention_kernel_flops<false, 4>;
  if (name == "_efficient_attention_backward") return attention_kernel_flops<true, 6>;
  if (name == "mkldnn_rnn_layer") return recurrent_layer_flops<1>;
  if (name == "mkldnn_rnn_layer_backward") return recurrent_layer_flops<2>;
  if (is_any("_cudnn_rnn", "miopen_rnn")) return recurrent_stack_flops<1>;
  if (is_any("_cudnn_rnn_backward", "miopen_rnn_backward")) return recurrent_stack_flops<2>;
  return nullptr;
}

FlopEvidence evidence_of(std::string_view name) {
  const auto is_any = [name](auto... names) { return ((name == names) || ...); };
  if (is_any("matmul", "mm", "bmm", "mv", "addmm", "convolution", "convolution_backward")) {
    return FlopEvidence::kEntry;
  }
  if (is_any("_nnz", "_indices", "_values", "crow_indices", "ccol_indices", "sparse_dim") ||
      name.starts_with("_sparse_")) {
    return FlopEvidence::kSparse;
  }
  return is_any("_fw_primal", "_efficientzerotensor") ? FlopEvidence::kTangent
                                                      : FlopEvidence::kNone;
}

}  // namespace

int64_t FlopRule::count(std::span<const Argument> arguments) const {
  if (formula == nullptr || arguments.empty()) return 0;
  const std::vector<TensorType>& first = arguments.front().tensors;
  if (!first.empty() && first.front().dtype.starts_with("complex")) return 0;
  const double flops = formula(arguments);
  return flops > 0 && flops < 0x1p62 ? static_cast<int64_t>(flops) : 0;
}

FlopRule flop_rule_of(std::string_view name) {
  if (!name.starts_with("aten::")) return {};
  name.remove_prefix(6);
  return {formula_of(name), evidence_of(name)};
}

}  // namespace opscope::attribution
