#include "attribution/flops.h"

#include <algorithm>
#include <charconv>

namespace opscope::attribution {
namespace {

using Arguments = std::span<const Argument>;
using Sizes = std::span<const int64_t>;

/// Empty unless the argument is a tensor whose sizes are all known.
Sizes sizes_at(Arguments arguments, size_t index) {
  if (index >= arguments.size() || arguments[index].tensors.size() != 1) return {};
  const Sizes sizes = arguments[index].tensors.front().sizes;
  return std::any_of(sizes.begin(), sizes.end(), [](int64_t it) { return it < 0; }) ? Sizes()
                                                                                    : sizes;
}

double product_of(Sizes sizes) {
  double product = 1;
  for (const int64_t size : sizes) product *= static_cast<double>(size);
  return product;
}

/// Reads "[2, 2]", "[True, False]" or "False".
std::vector<double> numbers_at(Arguments arguments, size_t index) {
  std::vector<double> numbers;
  if (index >= arguments.size()) return numbers;
  const std::string& text = arguments[index].value;
  for (const char* at = text.data(); at < text.data() + text.size(); ++at) {
    int64_t number = *at == 'T' ? 1 : 0;
    const auto [end, error] = std::from_chars(at, text.data() + text.size(), number);
    if (error == std::errc() || *at == 'T' || *at == 'F')
      numbers.push_back(static_cast<double>(number));
    if (error == std::errc()) at = end;
  }
  return numbers;
}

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
  const Sizes input = sizes_at(arguments, 0);
  const Sizes weight = sizes_at(arguments, 1);
  const auto transposed = numbers_at(arguments, 6);
  if (transposed.empty() || input.size() != weight.size()) return 0;
  std::vector<int64_t> side(input.begin(), input.end());
  for (size_t axis = 2; axis < side.size() && transposed[0] == 0; ++axis) {
    const auto setting = [&](size_t index) {
      const auto numbers = numbers_at(arguments, index);
      return numbers.empty() ? 0 : numbers[std::min(axis - 2, numbers.size() - 1)];
    };
    if (setting(3) < 1) return 0;
    const double reach = setting(5) * static_cast<double>(weight[axis] - 1) + 1;
    const double positions =
        (static_cast<double>(input[axis]) + 2 * setting(4) - reach) / setting(3) + 1;
    side[axis] = static_cast<int64_t>(std::clamp(positions, 0.0, 0x1p62));
  }
  return convolution_flops_at(side, weight);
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

/// Backward recomputes the scores, then makes two products of each kind.
template <bool kIsBackward>
double attention_flops(Arguments arguments) {
  const Sizes query = sizes_at(arguments, kIsBackward ? 1 : 0);
  const Sizes value = sizes_at(arguments, kIsBackward ? 3 : 2);
  if (query.size() < 2 || value.size() < 2) return 0;
  const double scores =
      product_of(query.first(query.size() - 1)) * static_cast<double>(value.end()[-2]);
  return 2 * scores *
         (static_cast<double>(query.back()) * (kIsBackward ? 3 : 1) +
          static_cast<double>(value.back()) * (kIsBackward ? 2 : 1));
}

}  // namespace

FlopFormula flop_formula_of(std::string_view name) {
  if (!name.starts_with("aten::")) return nullptr;
  name.remove_prefix(6);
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
  return nullptr;
}

}  // namespace opscope::attribution
