#include "replay/backward_tracer.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>

#include <queue>

#include "replay/undo_log.h"

namespace opscope::replay {
namespace {

class BackwardTracer {
  using Edge = torch::autograd::Edge;
  using Function = torch::autograd::Node;
  using Sum = graph::Gradients::Sum;

 public:
  BackwardTracer(Tracer& tracer, const std::vector<Edge>& input_edges, Derivative& derivative)
      : tracer_(tracer), derivative_(derivative) {
    for (size_t i = 0; i < input_edges.size(); ++i) {
      if (input_edges[i].is_valid()) inputs_.emplace(input_edges[i], i);
    }
  }

  void run(const Tensors& outputs) {
    tracer_.begin_backward_step(0);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!derivative_.seeds[i]) continue;
      const Edge edge = torch::autograd::impl::gradient_edge(outputs[i]);
      Slot& slot = discover(edge.function.get()).slots.at(edge.input_nr);
      // In the output's layout where that is dense, as its gradient is likely to be.
      slot.sum = outputs[i].detach().clone().fill_(1);
      slot.output = i;
    }
    while (!undiscovered_.empty()) {
      Function* function = undiscovered_.back();
      undiscovered_.pop_back();
      for (const Edge& edge : function->next_edges()) {
        if (edge.is_valid() && !inputs_.contains(edge)) ++discover(edge.function.get()).waiting_for;
      }
    }
    for (const auto& [function, pending] : pending_) {
      if (pending.waiting_for == 0) ready_.emplace(function->sequence_nr(), function);
    }
    while (!ready_.empty()) {
      Function* function = ready_.top().second;
      ready_.pop();
      step(*function);
    }
  }

 private:
  // Beyond this many gradients for one input, a stage adds them up itself. That saves memory, but
  // the engine might have added them to others in another order.
  static constexpr size_t kMostEdgesToAnInput = 4;

  struct Arrival {
    size_t stage;
    graph::ValueId value;
  };
  struct Slot {
    at::Tensor sum;
    std::optional<size_t> output;
    std::vector<Arrival> arrivals;
    at::Tensor sum_from_earlier_stages;
  };
  struct Pending {
    std::vector<Slot> slots;
    int waiting_for = 0;
  };

  Pending& discover(Function* function) {
    const auto [entry, is_new] = pending_.try_emplace(function);
    if (!is_new) return entry->second;
    if (function->sequence_nr() == UINT64_MAX) {
      throw Refusal{"a gradient goes to a tensor that it made, or that no operator was given"};
    }
    if (function->sequence_nr() < tracer_.first_sequence_number) {
      throw Refusal{"a gradient goes round its arguments, to an older history"};
    }
    if (!function->pre_hooks().empty() || !function->post_hooks().empty() ||
        !function->tensor_pre_hooks().empty() || !function->retains_grad_hooks().empty()) {
      throw Refusal{"it puts a hook on " + function->name()};
    }
    entry->second.slots.resize(function->num_inputs());
    undiscovered_.push_back(function);
    return entry->second;
  }

  Stage& stage() { return *derivative_.stages.back(); }
  size_t stage_number() const { return derivative_.stages.size() - 1; }

  graph::ValueId new_value(const at::Tensor& like) { return tracer_.graph.add(type_of(like)); }

  /// What the engine adds up for a slot becomes an input of the stage.
  Sum receive(Slot& slot) {
    Sum sum = {{}, new_value(slot.sum)};
    const Stage::Target here = {stage_number(), stage().slots.size()};
    bool is_from_engine = slot.output.has_value();
    if (slot.output) derivative_.seeds[*slot.output] = here;
    for (const Arrival& arrival : slot.arrivals) {
      if (arrival.stage == stage_number()) {
        sum.terms.push_back(arrival.value);
      } else {
        derivative_.stages[arrival.stage]->gradients.results.push_back(
            {{arrival.value}, arrival.value});
        derivative_.stages[arrival.stage]->targets.push_back(here);
        is_from_engine = true;
      }
    }
    if (!is_from_engine) return sum;
    const at::Tensor& like = sum.terms.empty() ? slot.sum : slot.sum_from_earlier_stages;
    sum.terms.insert(sum.terms.begin(), new_value(like));
    stage().gradients.frame.body.parameters.push_back(sum.terms[0]);
    stage().slots.push_back(like.new_empty({}).expand(like.sizes()));
    return sum;
  }

  void send(const Edge& edge, const at::Tensor& gradient, graph::ValueId value) {
    if (const auto input = inputs_.find(edge); input != inputs_.end()) {
      std::vector<size_t>& edges = input_edges_[input->second];
      std::vector<Sum>& results = stage().gradients.results;
      if (edges.size() < kMostEdgesToAnInput) {
        edges.push_back(results.size());
        results.push_back({{}, value});
        stage().targets.push_back({std::nullopt, input->second});
      }
      results[edges.back()].terms.push_back(value);
      return;
    }
    Slot& slot = pending_.at(edge.function.get()).slots.at(edge.input_nr);
    if (slot.arrivals.empty() || slot.arrivals.back().stage != stage_number()) {
      slot.sum_from_earlier_stages = slot.sum;
    }
    slot.arrivals.push_back({stage_number(), value});
    slot.sum = slot.sum.defined() ? slot.sum.add(gradient) : gradient;
  }

  void step(Function& function) {
    std::vector<Slot> slots = std::move(pending_.at(&function).slots);
    if (std::ranges::any_of(slots, [](const Slot& slot) { return slot.output.has_value(); })) {
      derivative_.stages.push_back(std::make_shared<Stage>());
      input_edges_.clear();
    }
    graph::Gradients::Step step;
    Tensors gradients(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      if (!slots[i].sum.defined()) continue;
      step.incoming.push_back(receive(slots[i]));
      // An alias of its own, as one tensor may be the gradient in several slots.
      gradients[i] = slots[i].sum.variable_data();
      tracer_.table.bind(gradients[i], step.incoming.back().total);
    }
    if (!step.incoming.empty()) {
      gradients = call(function, std::move(gradients));
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (!gradients[i].defined() || !function.next_edge(i).is_valid()) continue;
        step.outgoing.push_back(tracer_.result(gradients[i]));
        send(function.next_edge(i), gradients[i], step.outgoing.back());
      }
      step.nodes = std::exchange(tracer_.graph.body.nodes, {});
      stage().gradients.steps.push_back(std::move(step));
    }
    for (const Edge& edge : function.next_edges()) {
      if (!edge.is_valid() || inputs_.contains(edge)) continue;
      if (--pending_.at(edge.function.get()).waiting_for == 0) {
        ready_.emplace(edge.function->sequence_nr(), edge.function.get());
      }
    }
  }

  Tensors call(Function& function, Tensors gradients) {
    tracer_.begin_backward_step(function.sequence_nr());
    try {
      const Tracer::Activation tracing(tracer_);
      gradients = function(std::move(gradients));
      validate_outputs(function.next_edges(), gradients,
                       [](const std::string& text) { return text; });
    } catch (const std::exception& error) {
      const std::string what = error.what();
      tracer_.refuse("its backward fails in " + function.name() + ": " +
                     what.substr(0, what.find('\n')));
    }
    if (tracer_.refusal) throw Refusal(*tracer_.refusal);
    return gradients;
  }

  Tracer& tracer_;
  Derivative& derivative_;
  std::unordered_map<Edge, size_t> inputs_;
  std::unordered_map<Function*, Pending> pending_;
  std::vector<Function*> undiscovered_;
  std::priority_queue<std::pair<uint64_t, Function*>> ready_;
  std::unordered_map<size_t, std::vector<size_t>> input_edges_;  // Among this stage's results.
};

/// Backward cannot fall back, and so its guards move to the end of forward, with a copy of what
/// they test. Only those on a custom operator's results stay, to raise an error.
void hoist_guards(graph::Gradients::Step& step, const Tracer& tracer,
                  std::vector<graph::Node>& forward) {
  if (std::ranges::none_of(step.nodes, &graph::Node::is_guard)) return;
  std::unordered_set<graph::ValueId> of_custom_operators;
  std::unordered_set<graph::ValueId> wanted;
  for (const graph::Node& node : step.nodes) {
    if (node.effect != graph::Effect::kOpaque) continue;
    for (const graph::ValueId output : node.outputs) {
      const graph::Type& type = tracer.graph[output].type;
      if (type.is_tensor() || type.kind == graph::Type::Kind::kNone)
        of_custom_operators.insert(output);
    }
  }
  const auto moves = [&](const graph::Node& node) {
    return node.is_guard() && !of_custom_operators.contains(node.at("value").as<graph::ValueId>());
  };
  const auto memory = [&](graph::ValueId value) { return tracer.table.storage_of_value(value); };
  std::unordered_set<const c10::StorageImpl*> read;
  std::vector<graph::Node> hoisted;
  bool is_possible = true;
  for (auto node = step.nodes.rbegin(); node != step.nodes.rend(); ++node) {
    bool is_needed = moves(*node);
    for (const graph::ValueId output : node->outputs) is_needed |= wanted.erase(output) != 0;
    for_each_written(*node,
                     [&](graph::ValueId value) { is_needed |= read.contains(memory(value)); });
    if (!is_needed) continue;
    is_possible &= node->effect == graph::Effect::kNone;
    for_each_value(*node, [&](graph::ValueId value) {
      if (tracer.is_forward(value)) return;
      wanted.insert(value);
      read.insert(memory(value));
    });
    hoisted.emplace_back(*node).origin.call = 0;
  }
  if (hoisted.empty()) return;
  if (!is_possible || !wanted.empty()) {
    throw Refusal{"which operators backward runs depends on a gradient's values or on a mask",
                  hoisted[0].origin.source};
  }
  tracer.require_undoable();
  forward.insert(forward.end(), hoisted.rbegin(), hoisted.rend());
  std::erase_if(step.nodes, moves);
}

/// Makes the forward values that a stage uses its further inputs, and results of forward.
void save_for(Stage& stage, Tracer& tracer, const Tensors& outputs) {
  graph::Graph& frame = stage.gradients.frame;
  stage.gradients.output_count = frame.body.parameters.size();
  std::unordered_set<graph::ValueId> saved;
  std::unordered_set<const c10::StorageImpl*> storages;
  const auto save = [&](graph::ValueId value) {
    if (!tracer.is_forward(value) || !saved.insert(value).second) return;
    frame.body.parameters.push_back(value);
    stage.saved.push_back(tracer.graph.body.results.size());
    tracer.graph.body.results.emplace_back().content = value;
    storages.insert(tracer.table.storage_of_value(value));
  };
  for (const graph::Gradients::Step& step : stage.gradients.steps) {
    for (const graph::Node& node : step.nodes) for_each_value(node, save);
    std::ranges::for_each(step.outgoing, save);
  }
  for (size_t i = 0; i < tracer.externals.size(); ++i) {
    if (storages.contains(tracer.externals[i].storage)) stage.watched_inputs.push_back(i);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (storages.contains(storage_of(outputs[i]))) stage.watched_outputs.push_back(i);
  }
}

}  // namespace

void trace_backward(Tracer& tracer, const std::vector<torch::autograd::Edge>& input_edges,
                    const Tensors& outputs, Derivative& derivative) {
  const at::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  UndoLog draws;
  draws.save_generator(at::kCPU);
  for (const at::Tensor& output : outputs) draws.save_generator(output.device());
  std::vector<graph::Node> forward = std::exchange(tracer.graph.body.nodes, {});
  const auto restore = c10::make_scope_exit([&] {
    tracer.graph.body.nodes = std::move(forward);
    if (tracer.backward_draws) draws.roll_back();
  });
  BackwardTracer(tracer, input_edges, derivative).run(outputs);
  for (const auto& stage : derivative.stages) {
    for (auto& step : stage->gradients.steps) hoist_guards(step, tracer, forward);
    save_for(*stage, tracer, outputs);
  }
}

}  // namespace opscope::replay
