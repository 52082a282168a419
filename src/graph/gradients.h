// A traced backward pass, kept as autograd's steps so that a graph can be assembled for whichever
// outputs turn out to have gradients. Zeros would not do for the others: 0 × inf is NaN, and a
// parameter that they alone reach must keep a gradient of None.
#pragma once

#include <vector>

#include "graph/ir.h"

namespace opscope::graph {

struct Gradients {
  /// Gradients that autograd adds up, in its order.
  struct Sum {
    std::vector<ValueId> terms;
    ValueId total = {};
  };
  /// The work of one autograd node.
  struct Step {
    std::vector<Sum> incoming;
    std::vector<Node> nodes;
    std::vector<ValueId> outgoing;
  };

  /// Has the values, and no nodes. Its inputs are the outputs' gradients, then the saved tensors.
  Graph frame;
  size_t output_count = 0;
  std::vector<Step> steps = {};
  std::vector<Sum> results = {};

  /// Copies those of `values` that are used here into the frame, and renumbers them.
  void adopt_values(const std::vector<Value>& values);

  /// The backward graph for when only the outputs marked in `given` have gradients. Its inputs are
  /// the frame's, and a result that no gradient reaches is None.
  [[nodiscard]] Graph assemble(const std::vector<bool>& given) const;
};

}  // namespace opscope::graph
