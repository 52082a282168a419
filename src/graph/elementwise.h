// The elementwise operators that fusion knows, in a form that its kernel can run.
#pragma once

#include <array>
#include <optional>

#include "graph/ir.h"

namespace opscope::graph {

struct Elementwise {
  // Of the operands a, b and c, and the number k.
  enum class Op : uint8_t {
    kAdd,      // a + k b
    kMul,      // a b
    kDiv,      // a / b
    kPow,      // a ^ k, for k of 2 or 3
    kMaximum,  // These three propagate NaN.
    kMinimum,
    kClamp,  // a, held between b and c
    kNeg,
    kAbs,
    kRelu,
    kSigmoid,
    kSilu,
    kTanh,
    kExp,
    kLog,
    kErf,
    kSin,
    kCos,
    kSqrt,
    kRsqrt,
    kReciprocal,
    kTanhBackward,       // a (1 - b²)
    kSigmoidBackward,    // a (1 - b) b
    kThresholdBackward,  // a where b > k, else 0
  };

  Op op;
  std::array<const Operand*, 3> operands = {};  // Values or numbers; null past the last.
  double k = 0;
};

/// Nothing for any other node. The result points into `node`.
std::optional<Elementwise> as_elementwise(const Node& node);

}  // namespace opscope::graph
