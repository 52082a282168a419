// Counts the floating-point operations of matrix products, convolutions and attention, from their
// arguments. A multiplication and an addition are two.
#pragma once

#include <span>
#include <string_view>

#include "model/event.h"

namespace opscope::attribution {

/// Zero where the arguments do not say.
using FlopFormula = double (*)(std::span<const Argument> arguments);

/// Null for an operator that is not counted.
FlopFormula flop_formula_of(std::string_view name);

}  // namespace opscope::attribution
