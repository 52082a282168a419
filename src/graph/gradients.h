// A traced backward pass, kept as autograd's steps so that a graph can be assembled for whichever
// outputs turn out to have gradients. Zeros would not do for the others: 0 × inf is NaN, and a
// parameter that they alone reach must keep a gradient of None.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/ir.h"

namespace opscope::graph {

struct Gradients {
  /// Gradients that autograd adds up, in its order.
  struct Sum {
    std::vector<ValueId> terms;
    ValueId total = {};
  };
  /// What an autograd node does when it gets only some of its gradients.
  struct Formula {
    std::vector<bool> given;
    std::vector<Node> nodes;
    std::vector<std::optional<ValueId>> outgoing;  // In the places of the step's own.
  };
  /// The work of one autograd node.
  struct BackwardStep {
    std::vector<Sum> incoming;
    std::vector<Node> nodes;
    std::vector<ValueId> outgoing;
    /// One for each pattern that can occur. None if the node itself takes zeros for what it lacks.
    std::vector<Formula> partial = {};

    /// Calls `visit(std::vector<Node>&)` for its own nodes, and for those of each partial formula.
    template <class Visit>
    void for_each_formula(Visit&& visit) {
      visit(nodes);
      for (Formula& formula : partial) visit(formula.nodes);
    }
    /// Visits the values that any of its formulas reads or passes on.
    void for_each_use(const std::function<void(ValueId)>& visit) const;
  };

  /// Has the values, and no nodes. Its inputs are the outputs' gradients, then the saved tensors.
  Graph empty_graph;
  size_t output_count = 0;
  std::vector<BackwardStep> steps = {};
  std::vector<Sum> results = {};

  /// Copies those of `values` that are used here into `empty_graph`, and renumbers them.
  void copy_values(const std::vector<Value>& values);

  /// The backward graph for when only the outputs marked in `given` have gradients. Its inputs are
  /// `empty_graph`'s, and a result that no gradient reaches is None. So is one marked in
  /// `unwanted`, and the steps that lead only to such are left out.
  [[nodiscard]] Graph assemble(const std::vector<bool>& given,
                               const std::vector<bool>& unwanted = {}) const;
  /// For each value, whether a step that is left out in that way uses it.
  [[nodiscard]] std::vector<bool> used_by_skipped_steps(const std::vector<bool>& unwanted) const;

 private:
  [[nodiscard]] std::vector<bool> skipped_steps(const std::vector<bool>& unwanted) const;
};

/// A prim::Restride that gives `value` the strides of its `output`.
Node restride_node(const Graph& graph, ValueId value, ValueId output);

}  // namespace opscope::graph
