#include "attribution/bytes.h"

#include <algorithm>
#include <limits>

#include "model/collectives.h"

namespace opscope::attribution {
namespace {

constexpr double kUnknownBytes = std::numeric_limits<double>::quiet_NaN();  // It spoils any sum.

double element_bytes(std::string_view dtype) {
  const int64_t bytes = element_size(dtype);
  return bytes != 0 ? static_cast<double>(bytes) : kUnknownBytes;
}

/// A scalar is passed with the call.
double bytes_at(Arguments arguments, size_t index) {
  if (index >= arguments.size()) return kUnknownBytes;
  if (arguments[index].value.find("...") != std::string::npos) return kUnknownBytes;
  double bytes = 0;
  for (const TensorType& it : arguments[index].tensors) {
    if (it.sizes.empty()) continue;
    bytes += std::ranges::min(it.sizes) < 0 ? kUnknownBytes
                                            : product_of(it.sizes) * element_bytes(it.dtype);
  }
  return bytes;
}

/// Each is the index of an argument that is read, or that has the size of a result.
template <size_t... kIndices>
double bytes_of(Arguments arguments) {
  return (bytes_at(arguments, kIndices) + ...);
}

double result_bytes(Arguments arguments, double elements) {
  return elements * element_bytes(main_dtype(arguments));
}

/// The result has the inputs' sizes broadcast, and the widest of their types.
template <size_t kInputs>
double elementwise_bytes(Arguments arguments) {
  std::vector<int64_t> reversed;
  double bytes = 0;
  double widest = 0;
  for (size_t i = 0; i < kInputs; ++i) {
    bytes += bytes_at(arguments, i);
    const Sizes sizes = sizes_at(arguments, i);
    if (sizes.empty()) continue;
    widest = std::max(widest, element_bytes(arguments[i].tensors.front().dtype));
    reversed.resize(std::max(reversed.size(), sizes.size()), 1);
    std::transform(sizes.rbegin(), sizes.rend(), reversed.begin(), reversed.begin(),
                   [](int64_t size, int64_t so_far) { return size == 1 ? so_far : size; });
  }
  return bytes + product_of(reversed) * widest;
}

template <size_t kLeft, bool kSumsBatch = false>
double matrix_product_bytes(Arguments arguments) {
  const Sizes left = sizes_at(arguments, kLeft);
  const Sizes right = sizes_at(arguments, kLeft + 1);
  if (left.size() < 2 || right.empty()) return kUnknownBytes;
  const double rows = product_of(left.first(left.size() - 1).subspan(kSumsBatch ? 1 : 0));
  return bytes_of<kLeft, kLeft + 1>(arguments) + (kLeft != 0 ? bytes_at(arguments, 0) : 0) +
         result_bytes(arguments, rows * static_cast<double>(right.size() > 1 ? right.back() : 1));
}

double convolution_bytes(Arguments arguments) {
  const std::vector<int64_t> output = convolution_output(arguments);
  if (output.empty()) return kUnknownBytes;
  return bytes_of<0, 1, 2>(arguments) + result_bytes(arguments, product_of(output));
}

/// Each gradient is a kernel that reads two of the three tensors, and writes the like of the third.
double convolution_backward_bytes(Arguments arguments) {
  const auto wanted = numbers_at(arguments, 10);
  return wanted.size() < 2 ? kUnknownBytes : (wanted[0] + wanted[1]) * bytes_of<0, 1, 2>(arguments);
}

double attention_bytes(Arguments arguments) {
  const Sizes query = sizes_at(arguments, 0);
  const Sizes value = sizes_at(arguments, 2);
  if (query.empty() || value.empty()) return kUnknownBytes;
  return bytes_of<0, 1, 2>(arguments) +
         result_bytes(arguments, product_of(query.first(query.size() - 1)) *
                                     static_cast<double>(value.back()));
}

/// input, weight_ih, weight_hh, bias_ih, bias_hh, h, c
double recurrent_layer_bytes(Arguments arguments) {
  const Sizes input = sizes_at(arguments, 0);
  const Sizes hidden = sizes_at(arguments, 5);
  if (input.empty() || hidden.empty()) return kUnknownBytes;
  return bytes_of<0, 1, 2, 3, 4, 5, 6, 5, 6>(arguments) +
         result_bytes(arguments, product_of(input.first(input.size() - 1)) *
                                     static_cast<double>(hidden.back()));
}

ByteFormula product_formula_of(std::string_view name) {
  const auto is_any = [name](auto... names) { return ((name == names) || ...); };
  if (is_any("mm", "bmm", "mv")) return matrix_product_bytes<0>;
  if (is_any("addmm", "baddbmm", "addmv", "_addmm_activation")) return matrix_product_bytes<1>;
  if (name == "addbmm") return matrix_product_bytes<1, true>;
  if (is_any("convolution", "_convolution")) return convolution_bytes;
  if (name == "convolution_backward") return convolution_backward_bytes;
  if (name == "mkldnn_rnn_layer") return recurrent_layer_bytes;
  const bool is_attention =
      (name.starts_with("_scaled_dot_product_") && name.find("_math") == std::string_view::npos) ||
      name.starts_with("_flash_attention_") || name.starts_with("_efficient_attention_");
  if (!is_attention) return nullptr;
  return name.ends_with("_backward") ? bytes_of<0, 0, 1, 1, 2, 2, 3, 3> : attention_bytes;
}

}  // namespace

ByteFormula byte_formula_of(std::string_view name) {
  if (!name.starts_with("aten::")) return nullptr;
  name.remove_prefix(6);
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto is_any = [name](auto... names) { return ((name == names) || ...); };
  if (is_any("abs", "clamp", "clamp_max", "clamp_min", "cos", "elu", "erf", "exp", "gelu",
             "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "log", "mish", "neg",
             "reciprocal", "rsqrt", "sigmoid", "silu", "sin", "softplus", "sqrt", "tanh",
             "_softmax", "_log_softmax", "cumsum")) {
    return elementwise_bytes<1>;
  }
  if (is_any("add", "sub", "mul", "div", "pow", "maximum", "minimum", "masked_fill",
             "gelu_backward", "hardswish_backward", "hardtanh_backward", "leaky_relu_backward",
             "mish_backward", "sigmoid_backward", "silu_backward", "tanh_backward",
             "threshold_backward", "_softmax_backward_data", "_log_softmax_backward_data")) {
    return elementwise_bytes<2>;
  }
  if (is_any("addcmul", "addcdiv", "lerp", "where")) return elementwise_bytes<3>;
  if (is_any("fill", "zero", "sum", "mean", "amax", "linalg_vector_norm")) return bytes_of<0>;
  if (name == "copy") return bytes_of<0, 1>;
  if (name == "cat") return bytes_of<0, 0>;
  if (name == "native_layer_norm") return bytes_of<0, 0, 2, 3>;
  if (is_any("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm", "native_group_norm")) {
    return bytes_of<0, 0, 1, 2>;
  }
  if (is_any("native_layer_norm_backward", "native_batch_norm_backward",
             "cudnn_batch_norm_backward", "miopen_batch_norm_backward",
             "native_group_norm_backward")) {
    return bytes_of<0, 1, 1>;
  }
  return product_formula_of(name);
}

std::string_view main_dtype(Arguments arguments) {
  for (const Argument& argument : arguments) {
    for (const TensorType& it : argument.tensors) {
      if (!it.sizes.empty()) return it.dtype;
    }
  }
  return {};
}

}  // namespace opscope::attribution
