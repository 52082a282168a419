// Counts the floating-point operations of matrix products, convolutions, attention and recurrent
// layers, from their arguments. A multiplication and an addition are two.
#pragma once

#include <span>
#include <string_view>

#include "model/event.h"

namespace opscope::attribution {

/// Zero where the arguments do not say.
using FlopFormula = double (*)(std::span<const Argument> arguments);

/// What a call says of the product that it is in, whose arguments alone would mislead.
enum class FlopEvidence : uint8_t {
  kNone,
  /// That product only passes its work on to this one, which has the real sizes and types. vmap,
  /// autocast and tensor subclasses do so.
  kEntry,
  kSparse,   // It has a sparse operand, so its FLOPs are not known.
  kTangent,  // It goes on to compute a derivative in forward mode.
};

struct FlopRule {
  FlopFormula formula = nullptr;  // Null for an operator that is not counted.
  FlopEvidence evidence = FlopEvidence::kNone;

  /// Zero if they are not known.
  [[nodiscard]] int64_t count(std::span<const Argument> arguments) const;
};

FlopRule flop_rule_of(std::string_view name);

}  // namespace opscope::attribution
