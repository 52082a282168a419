// One way through a function: its trace, and what a replay must do beyond running the graph.
#pragma once

#include "replay/backward_order.h"
#include "replay/derivative.h"
#include "replay/outputs.h"

namespace opscope::replay {

class Path {
 public:
  /// Finishes a trace whose function returned `outputs`, and traces its backward. `input_edges` are
  /// the gradient edges that the first externals had before the call. Throws FallbackReason.
  Path(Tracer& tracer, Tensors outputs, Edges input_edges, const TraceSettings& settings);

  /// Names the graph, its inputs and its nodes' modules, and gives backward what it compiles with.
  void label(const std::string& name, const std::vector<std::string>& inputs,
             const std::vector<std::string>& modules_of_calls, const Tensors& constants,
             const std::shared_ptr<CompileFailure>& failure);

  [[nodiscard]] bool accepts(const Tensors& inputs) const { return outputs_.accepts(inputs); }
  /// Tells autograd of the inputs that a replay has changed. Call it before finish().
  void bump_versions(const Tensors& inputs) const;
  /// The outputs of a replay, with their history and their bases as eager would leave them.
  [[nodiscard]] Tensors finish(const std::shared_ptr<const TraceSettings>& settings,
                               const Tensors& inputs, std::vector<c10::IValue> results,
                               const std::vector<uint64_t>& sequence_numbers) const;

  /// Its results are the outputs, the bases of the views among them, and what backward needs.
  [[nodiscard]] const graph::Graph& graph() const { return graph_; }
  [[nodiscard]] size_t output_count() const { return outputs_.returned_count(); }
  [[nodiscard]] bool is_differentiable() const { return is_differentiable_; }

  /// What the front end needs to put the outputs back into their structure.
  std::shared_ptr<const void> structure;

 private:
  void note_mutations(Tracer& tracer, const Edges& input_edges);

  graph::Graph graph_;
  Outputs outputs_;
  std::vector<size_t> changed_inputs_;
  Derivative derivative_;
  bool is_differentiable_ = false;
};

}  // namespace opscope::replay
