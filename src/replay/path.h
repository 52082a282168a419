// One way through a function: its trace, and what a replay must do beyond running the graph.
#pragma once

#include "replay/derivative.h"
#include "replay/tracer.h"

namespace opscope::replay {

class Path {
 public:
  /// Finishes a trace whose function returned `outputs`, and traces its backward. `input_edges` are
  /// the gradient edges that the first externals had before the call. Throws Refusal.
  Path(Tracer& tracer, const Tensors& outputs, std::vector<torch::autograd::Edge> input_edges,
       const Settings& settings);

  /// Names the graph, its inputs and its nodes' modules, and gives backward its constants.
  void label(const std::string& name, const std::vector<std::string>& inputs,
             const std::vector<std::string>& modules_of_calls, const Tensors& constants);

  /// The outputs of a replay, with their history and their versions as eager would leave them.
  [[nodiscard]] Tensors finish(const std::shared_ptr<const Settings>& settings,
                               const Tensors& inputs, std::vector<c10::IValue> results,
                               const std::vector<uint64_t>& sequence_numbers) const;

  /// Its results are the outputs, and then what backward needs.
  [[nodiscard]] const graph::Graph& graph() const { return graph_; }
  [[nodiscard]] size_t output_count() const { return outputs_.size(); }
  [[nodiscard]] bool is_differentiable() const { return is_differentiable_; }

  /// What the front end needs to put the outputs back into their structure.
  std::shared_ptr<const void> structure;

 private:
  struct Output {
    std::optional<size_t> same_input;
    // What it shares memory, and so a version counter, with.
    std::optional<size_t> base_input;
    std::optional<size_t> base_output;
  };

  void note_mutations(Tracer& tracer, const std::vector<torch::autograd::Edge>& input_edges);
  void add_output(Tracer& tracer, const Tensors& outputs);
  void watch_shared_outputs();

  graph::Graph graph_;
  std::vector<Output> outputs_;
  std::vector<size_t> changed_inputs_;
  Derivative derivative_;
  bool is_differentiable_ = false;
};

/// Invalid for a tensor that needs no gradient.
torch::autograd::Edge edge_of(const at::Tensor& tensor);

}  // namespace opscope::replay
