// Reads sizes and numbers out of a call's arguments, for the formulas of FLOPs and bytes.
#pragma once

#include <span>

#include "model/event.h"

namespace opscope::attribution {

using Arguments = std::span<const Argument>;
using Sizes = std::span<const int64_t>;

/// Empty unless the argument is a tensor whose sizes are all known.
Sizes sizes_at(Arguments arguments, size_t index);
double product_of(Sizes sizes);
/// Reads "[2, 2]", "[True, False]" or "False".
std::vector<double> numbers_at(Arguments arguments, size_t index);

/// The sizes of what aten::convolution returns for these arguments. Empty if they do not say.
std::vector<int64_t> convolution_output(Arguments arguments);

}  // namespace opscope::attribution
