#include "attribution/tensor_sizes.h"

#include <algorithm>
#include <charconv>

namespace opscope::attribution {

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

// input, weight, bias, stride, padding, dilation, transposed, output_padding, groups
std::vector<int64_t> convolution_output(Arguments arguments) {
  const Sizes input = sizes_at(arguments, 0);
  const Sizes weight = sizes_at(arguments, 1);
  const auto setting = [&](size_t index, size_t axis) {
    const auto numbers = numbers_at(arguments, index);
    return numbers.empty() ? 0 : numbers[std::min(axis - 2, numbers.size() - 1)];
  };
  if (weight.size() < 3 || input.size() != weight.size()) return {};
  const auto as_size = [](double it) { return static_cast<int64_t>(std::clamp(it, 0.0, 0x1p62)); };
  const bool is_transposed = setting(6, 2) != 0;
  std::vector<int64_t> output = {
      input[0],
      is_transposed ? as_size(static_cast<double>(weight[1]) * setting(8, 2)) : weight[0]};
  for (size_t axis = 2; axis < input.size(); ++axis) {
    const double stride = setting(3, axis);
    if (stride < 1) return {};
    const auto size = static_cast<double>(input[axis]);
    const double reach =
        setting(5, axis) * static_cast<double>(weight[axis] - 1) + 1 - 2 * setting(4, axis);
    output.push_back(as_size(is_transposed ? (size - 1) * stride + reach + setting(7, axis)
                                           : (size - reach) / stride + 1));
  }
  return output;
}

}  // namespace opscope::attribution
