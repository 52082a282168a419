#include "replay/backward_tracer.h"

#include <c10/util/ScopeExit.h>

#include <set>

#include "replay/backward_guards.h"

namespace opscope::replay {
namespace {

/// Ascending numbers, each for one thing that a gradient's presence may depend on: an output, or a
/// node that sometimes gives none.
using GradientSources = std::vector<size_t>;

void add_sources(GradientSources& sources, const GradientSources& more) {
  GradientSources all;
  std::ranges::set_union(sources, more, std::back_inserter(all));
  sources = std::move(all);
}

/// These fill in zeros for the gradients that they lack, and may have any number of them.
bool materializes_gradients(const AutogradNode& node) {
  const std::string name = node.name();
  return std::ranges::any_of(
      std::array{"SplitBackward", "SplitWithSizesBackward", "UnsafeSplitBackward",
                 "UnsafeSplitWithSizesBackward", "UnbindBackward"},
      [&](const std::string& known) { return name == known + "0"; });
}

class BackwardTracer {
  using Edge = torch::autograd::Edge;
  using BackwardStep = graph::Gradients::BackwardStep;
  using Sum = graph::Gradients::Sum;

 public:
  BackwardTracer(Tracer& tracer, const Edges& input_edges, Derivative& derivative)
      : tracer_(tracer),
        derivative_(derivative),
        boundary_(input_edges, tracer.first_sequence_number),
        source_count_(derivative.output_targets.size()) {}

  void run(const Tensors& outputs) {
    tracer_.begin_backward_step(0);
    Edges roots;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!derivative_.output_targets[i]) continue;
      const Edge& edge = roots.emplace_back(edge_of(outputs[i]));
      PendingNode& pending = pending_of(*edge.function);
      add_sources(pending.outputs, {i});
      // In the output's layout where that is dense, as its gradient is likely to be.
      pending.slots.at(edge.input_nr) = {outputs[i].detach().clone().fill_(1), i, {i}};
    }
    for (AutogradNode* node : boundary_.backward_order(roots)) step(*node);
  }

 private:
  // The engine adds up an input's gradients, so that it does so in eager's order. A stage holds on
  // to those that it has made until it ends, and so ends after this many.
  static constexpr size_t kMostEdgesToAnInput = 4;
  static constexpr size_t kMostPatterns = 31;  // Any of five gradients.

  struct IncomingGradient {
    size_t stage;
    graph::ValueId value;
  };
  struct GradientBuffer {
    at::Tensor sum = {};
    std::optional<size_t> output = {};
    GradientSources sources = {};  // Any of them brings a gradient here.
    std::vector<IncomingGradient> incoming = {};
    at::Tensor sum_from_earlier_stages = {};
  };
  struct PendingNode {
    std::vector<GradientBuffer> slots;
    GradientSources outputs;  // Backward from any of them runs the node, with gradients or without.
  };

  PendingNode& pending_of(AutogradNode& node) {
    PendingNode& pending = pending_[&node];
    pending.slots.resize(node.num_inputs());
    return pending;
  }

  BackwardStage& stage() { return *derivative_.stages.back(); }
  size_t stage_number() const { return derivative_.stages.size() - 1; }

  graph::ValueId new_value(const at::Tensor& like) { return tracer_.graph.add(type_of(like)); }

  /// What the engine adds up for a slot becomes an input of the stage.
  Sum receive(GradientBuffer& slot) {
    Sum sum = {{}, new_value(slot.sum)};
    const BackwardStage::Target here = {stage_number(), stage().slots.size()};
    bool is_from_engine = slot.output.has_value();
    if (slot.output) derivative_.output_targets[*slot.output] = here;
    for (const IncomingGradient& incoming : slot.incoming) {
      if (incoming.stage == stage_number()) {
        sum.terms.push_back(incoming.value);
      } else {
        derivative_.stages[incoming.stage]->gradients.results.push_back(
            {{incoming.value}, incoming.value});
        derivative_.stages[incoming.stage]->targets.push_back(here);
        is_from_engine = true;
      }
    }
    if (!is_from_engine) return sum;
    const at::Tensor& like = sum.terms.empty() ? slot.sum : slot.sum_from_earlier_stages;
    sum.terms.insert(sum.terms.begin(), new_value(like));
    stage().gradients.empty_graph.body.parameters.push_back(sum.terms[0]);
    stage().slots.push_back(like.new_empty({}).expand(like.sizes()));
    return sum;
  }

  void send(const Edge& edge, const at::Tensor& gradient, graph::ValueId value,
            const GradientSources& sources) {
    if (const auto input = boundary_.input_at(edge)) {
      stage().gradients.results.push_back({{value}, value});
      stage().targets.push_back({std::nullopt, *input});
      is_stage_full_ |= ++edges_to_inputs_[*input] == kMostEdgesToAnInput;
      return;
    }
    GradientBuffer& slot = pending_of(*edge.function).slots.at(edge.input_nr);
    if (slot.incoming.empty() || slot.incoming.back().stage != stage_number()) {
      slot.sum_from_earlier_stages = slot.sum;
    }
    slot.incoming.push_back({stage_number(), value});
    slot.sum = slot.sum.defined() ? slot.sum.add(gradient) : gradient;
    add_sources(slot.sources, sources);
  }

  void step(AutogradNode& node) {
    auto [slots, outputs] = std::move(pending_of(node));
    GradientSources sources;
    for (const GradientBuffer& slot : slots) add_sources(sources, slot.sources);
    for (const Edge& edge : node.next_edges()) {
      if (!edge.is_valid() || boundary_.input_at(edge)) continue;
      add_sources(pending_of(*edge.function).outputs, outputs);
    }
    if (!std::ranges::includes(sources, outputs)) require_undefined_results(node);
    if (sources.empty()) return;
    if (outputs != stage_outputs_ || is_stage_full_) {
      derivative_.stages.push_back(std::make_shared<BackwardStage>());
      stage_outputs_ = std::move(outputs);
      edges_to_inputs_.clear();
      is_stage_full_ = false;
    }

    BackwardStep step;
    for (GradientBuffer& slot : slots) {
      if (slot.sum.defined()) step.incoming.push_back(receive(slot));
    }
    const std::set<std::vector<bool>> patterns = partial_patterns(node, slots);
    const Tensors gradients = call_with(node, slots, step, std::vector(step.incoming.size(), true));
    std::vector<size_t> edges;
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) continue;
      edges.push_back(i);
      const graph::ValueId value = tracer_.result(gradients[i]);
      step.outgoing.push_back(patterns.empty() ? value : renamed(value));
    }
    step.nodes = std::exchange(tracer_.graph.body.nodes, {});
    for (const std::vector<bool>& given : patterns) {
      step.partial.push_back(formula_of(node, call_with(node, slots, step, given), gradients));
      step.partial.back().given = given;
    }
    for (size_t k = 0; k < edges.size(); ++k) {
      const bool is_certain =
          std::ranges::all_of(step.partial, [&](auto& it) { return it.outgoing[k].has_value(); });
      send(node.next_edge(edges[k]), gradients[edges[k]], step.outgoing[k],
           is_certain ? sources : GradientSources{source_count_++});
    }
    stage().gradients.steps.push_back(std::move(step));
  }

  /// The ways in which some of a node's gradients can come without the rest.
  static std::set<std::vector<bool>> partial_patterns(const AutogradNode& node,
                                                      const std::vector<GradientBuffer>& slots) {
    const auto count = std::ranges::count_if(slots, [](auto& it) { return it.sum.defined(); });
    if (count == 1 || materializes_gradients(node)) return {};
    std::map<size_t, std::vector<bool>> brought_by;
    size_t position = 0;
    for (const GradientBuffer& slot : slots) {
      for (const size_t source : slot.sources) {
        brought_by.try_emplace(source, count).first->second[position] = true;
      }
      position += slot.sum.defined() ? 1 : 0;
    }
    std::set<std::vector<bool>> patterns;
    for (const auto& [source, brought] : brought_by) {
      for (std::vector<bool> pattern : std::set(patterns)) {
        std::transform(brought.begin(), brought.end(), pattern.begin(), pattern.begin(),
                       std::logical_or());
        patterns.insert(std::move(pattern));
      }
      patterns.insert(brought);
      if (patterns.size() > kMostPatterns) {
        throw FallbackReason{"the gradients of " + node.name() + " can come in more than " +
                             std::to_string(kMostPatterns) +
                             " combinations; return fewer of its results"};
      }
    }
    patterns.erase(std::vector(count, true));
    return patterns;
  }

  /// A value of its own, which a partial formula's result can replace.
  graph::ValueId renamed(graph::ValueId value) {
    graph::Graph& graph = tracer_.graph;
    const graph::ValueId own = graph.add(graph[value].type);
    graph.body.nodes.emplace_back(restride_node(graph, value, own)).origin = tracer_.origin();
    return own;
  }

  /// `whole` is what the node gave when it had all its gradients.
  graph::Gradients::Formula formula_of(const AutogradNode& node, const Tensors& gradients,
                                       const Tensors& whole) {
    graph::Gradients::Formula formula;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const bool is_given = gradients[i].defined();
      if (is_given && !(whole[i].defined() && can_restride_like(gradients[i], whole[i]))) {
        throw FallbackReason{node.name() + " gives another kind of gradient when it gets fewer"};
      }
      if (!whole[i].defined()) continue;
      formula.outgoing.push_back(is_given ? std::optional(tracer_.result(gradients[i]))
                                          : std::nullopt);
    }
    formula.nodes = std::exchange(tracer_.graph.body.nodes, {});
    return formula;
  }

  /// Whether it can be given the other's strides.
  static bool can_restride_like(const at::Tensor& tensor, const at::Tensor& other) {
    if (!is_plain(tensor)) return false;
    for (int64_t d = 0; d < other.dim(); ++d) {
      if (other.stride(d) == 0 && other.size(d) > 1 && tensor.stride(d) != 0) return false;
    }
    return true;
  }

  /// A custom Function is given zeros then, and goes on as usual.
  void require_undefined_results(AutogradNode& node) {
    const Tensors gradients = call(node, Tensors(node.num_inputs()));
    tracer_.graph.body.nodes.clear();
    if (std::ranges::none_of(gradients, &at::Tensor::defined)) return;
    throw FallbackReason{node.name() + " gives gradients even when it gets none"};
  }

  /// `given` has an entry for each of the step's sums.
  Tensors call_with(AutogradNode& node, const std::vector<GradientBuffer>& slots,
                    const BackwardStep& step, const std::vector<bool>& given) {
    Tensors gradients(slots.size());
    for (size_t i = 0, sum = 0; i < slots.size(); ++i) {
      if (!slots[i].sum.defined() || !given[sum++]) continue;
      // An alias of its own, as one tensor may be the gradient in several slots.
      gradients[i] = slots[i].sum.variable_data();
      tracer_.table.bind(gradients[i], step.incoming[sum - 1].total);
    }
    return call(node, std::move(gradients));
  }

  /// Has a gradient only where the node has an edge.
  Tensors call(AutogradNode& node, Tensors gradients) {
    tracer_.begin_backward_step(node.sequence_nr());
    try {
      const Tracer::TracingScope tracing(tracer_);
      gradients = call_node(node, std::move(gradients));
    } catch (const std::exception& error) {
      tracer_.fall_back("its backward fails in " + node.name() + ": " + summary_of(error));
    }
    if (tracer_.fallback) throw FallbackReason(*tracer_.fallback);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!node.next_edge(i).is_valid()) gradients[i].reset();
    }
    return gradients;
  }

  Tracer& tracer_;
  Derivative& derivative_;
  CallBoundary boundary_;
  size_t source_count_;
  std::unordered_map<AutogradNode*, PendingNode> pending_;
  // Of the current stage.
  GradientSources stage_outputs_;
  std::unordered_map<size_t, size_t> edges_to_inputs_;
  bool is_stage_full_ = false;
};

/// Makes the forward values that a stage uses its further inputs, and results of forward.
void save_for(BackwardStage& stage, Tracer& tracer, const Tensors& outputs) {
  graph::Graph& empty_graph = stage.gradients.empty_graph;
  stage.gradients.output_count = empty_graph.body.parameters.size();
  std::unordered_set<graph::ValueId> saved;
  std::unordered_multimap<const c10::StorageImpl*, size_t> saved_in;
  for (const graph::Gradients::BackwardStep& step : stage.gradients.steps) {
    step.for_each_use([&](graph::ValueId value) {
      if (!tracer.is_forward(value) || !saved.insert(value).second) return;
      saved_in.emplace(tracer.table.storage_of_value(value), stage.saved.size());
      empty_graph.body.parameters.push_back(value);
      stage.saved.push_back(tracer.graph.body.results.size());
      tracer.graph.body.results.emplace_back().content = value;
    });
  }
  const auto add_version_check = [&](const c10::StorageImpl* storage, bool is_input, size_t index) {
    for (auto [it, end] = saved_in.equal_range(storage); it != end; ++it) {
      stage.version_checks.push_back({it->second, is_input, index});
    }
  };
  for (size_t i = 0; i < tracer.externals.size(); ++i)
    add_version_check(tracer.externals[i].storage, true, i);
  for (size_t i = 0; i < outputs.size(); ++i) add_version_check(storage_of(outputs[i]), false, i);
}

}  // namespace

void trace_backward(Tracer& tracer, const Edges& input_edges, const Tensors& outputs,
                    Derivative& derivative) {
  const BackwardModes modes(outputs);
  std::vector<graph::Node> forward = std::exchange(tracer.graph.body.nodes, {});
  const auto restore = c10::make_scope_exit([&] {
    tracer.graph.body.nodes = std::move(forward);
    if (tracer.backward_uses_rng) modes.restore_rng_state();
  });
  BackwardTracer(tracer, input_edges, derivative).run(outputs);
  for (const auto& stage : derivative.stages) {
    for (auto& step : stage->gradients.steps) {
      step.for_each_formula([&](auto& nodes) { hoist_guards(nodes, tracer, forward); });
    }
    save_for(*stage, tracer, outputs);
  }
}

}  // namespace opscope::replay
