// Counts the bytes that an operator must move: it reads each input and writes each result once.
#pragma once

#include <string_view>

#include "attribution/tensor_sizes.h"

namespace opscope::attribution {

/// Not a number where the arguments do not say.
using ByteFormula = double (*)(Arguments arguments);

/// Null for an operator that is not counted, such as one that only calls others.
ByteFormula byte_formula_of(std::string_view name);

/// Of the first tensor that is no scalar. Empty if there is none.
std::string_view main_dtype(Arguments arguments);

}  // namespace opscope::attribution
