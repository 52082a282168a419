#include "graph/gradients.h"

#include <algorithm>
#include <unordered_map>

namespace opscope::graph {
namespace {

class BackwardGraphBuilder {
 public:
  explicit BackwardGraphBuilder(const Graph& empty_graph)
      : graph_(empty_graph),
        is_present_(empty_graph.values.size()),
        replacements_(empty_graph.value_ids()) {}

  /// The steps were traced with one layout of gradient, and their views depend on it.
  void add_output_gradient(ValueId gradient) {
    is_present_[index_of(gradient)] = true;
    replacements_[index_of(gradient)] = restride(gradient, gradient);
  }

  void add(const Gradients::BackwardStep& step) {
    std::vector<bool> given;
    for (const Gradients::Sum& sum : step.incoming) given.push_back(is_reached(sum));
    const auto absent = static_cast<size_t>(std::count(given.begin(), given.end(), false));
    if (absent == given.size()) return;
    if (absent != 0 && !step.partial.empty()) return add_partial(step, given);
    for (const Gradients::Sum& sum : step.incoming) {
      replacements_[index_of(sum.total)] = is_reached(sum) ? add_up(sum) : zeros(sum.total);
    }
    append(step.nodes);
    for (const ValueId gradient : step.outgoing) is_present_[index_of(gradient)] = true;
  }

  Graph finish(const std::vector<Gradients::Sum>& results, const std::vector<bool>& unwanted) && {
    for (size_t i = 0; i < results.size(); ++i) {
      Operand result;
      if (is_reached(results[i]) && (unwanted.empty() || !unwanted[i])) {
        result.content = add_up(results[i]);
      }
      graph_.body.results.push_back(std::move(result));
    }
    return std::move(graph_);
  }

 private:
  [[nodiscard]] bool is_reached(const Gradients::Sum& sum) const {
    return std::ranges::any_of(sum.terms, [&](ValueId id) { return is_present_[index_of(id)]; });
  }

  void append(const std::vector<Node>& nodes) {
    for (Node node : nodes) {
      replace_values(node, [&](ValueId value) { return replacements_[index_of(value)]; });
      graph_.body.nodes.push_back(std::move(node));
    }
  }

  void add_partial(const Gradients::BackwardStep& step, const std::vector<bool>& given) {
    const auto formula = std::ranges::find(step.partial, given, &Gradients::Formula::given);
    if (formula == step.partial.end()) throw GraphError("these gradients were not traced");
    for (const Gradients::Sum& sum : step.incoming) {
      if (is_reached(sum)) replacements_[index_of(sum.total)] = add_up(sum);
    }
    append(formula->nodes);
    for (size_t i = 0; i < step.outgoing.size(); ++i) {
      const std::optional<ValueId>& result = formula->outgoing[i];
      if (!result) continue;
      const ValueId usual = step.outgoing[i];
      replacements_[index_of(usual)] = restride(replacements_[index_of(*result)], usual);
      is_present_[index_of(usual)] = true;
    }
  }

  ValueId emit(std::string_view op, std::vector<Input> inputs, ValueId like) {
    const ValueId output = graph_.derive(like);
    graph_.body.nodes.push_back({std::string(op), std::move(inputs), {output}});
    return output;
  }

  ValueId restride(ValueId value, ValueId like) {
    Node node = restride_node(graph_, value, graph_.derive(like));
    return graph_.body.nodes.emplace_back(std::move(node)).outputs[0];
  }

  ValueId zeros(ValueId like) {
    const Type type = graph_[like].type;
    return restride(emit("aten::zeros",
                         {{"size", Operand::of(type.shape())},
                          {"dtype", {type.dtype}},
                          {"layout", {}},
                          {"device", {type.device}},
                          {"pin_memory", {}}},
                         like),
                    like);
  }

  ValueId add_up(const Gradients::Sum& sum) {
    std::vector<ValueId> terms;
    for (const ValueId term : sum.terms) {
      if (is_present_[index_of(term)]) terms.push_back(replacements_[index_of(term)]);
    }
    ValueId total = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) {
      total = emit("aten::add.Tensor",
                   {{"self", {total}}, {"other", {terms[i]}}, {"alpha", {int64_t{1}}}}, sum.total);
    }
    return terms.size() == sum.terms.size() ? total : restride(total, sum.total);
  }

  Graph graph_;
  std::vector<bool> is_present_;
  std::vector<ValueId> replacements_;
};

}  // namespace

Node restride_node(const Graph& graph, ValueId value, ValueId output) {
  return {std::string(kRestride),
          {{"value", {value}, Access::kView}, {"strides", Operand::of(graph[output].type.strides)}},
          {output}};
}

void Gradients::BackwardStep::for_each_use(const std::function<void(ValueId)>& visit) const {
  for (const Node& node : nodes) for_each_value(node, visit);
  std::ranges::for_each(outgoing, visit);
  for (const Formula& formula : partial) {
    for (const Node& node : formula.nodes) for_each_value(node, visit);
    for (const std::optional<ValueId>& result : formula.outgoing) {
      if (result) visit(*result);
    }
  }
}

void Gradients::copy_values(const std::vector<Value>& values) {
  std::unordered_map<ValueId, ValueId> copies;
  const auto copy = [&](ValueId id) {
    const auto [entry, is_new] = copies.try_emplace(id);
    if (is_new)
      entry->second = empty_graph.add(values[index_of(id)].type, values[index_of(id)].name);
    return entry->second;
  };
  const auto copy_all = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) id = copy(id);
  };
  const auto copy_sum = [&](Sum& sum) {
    copy_all(sum.terms);
    sum.total = copy(sum.total);
  };
  copy_all(empty_graph.body.parameters);
  for (BackwardStep& step : steps) {
    std::ranges::for_each(step.incoming, copy_sum);
    step.for_each_formula([&](std::vector<Node>& nodes) {
      for (Node& node : nodes) {
        replace_values(node, copy);
        copy_all(node.outputs);
      }
    });
    copy_all(step.outgoing);
    for (Formula& formula : step.partial) {
      for (std::optional<ValueId>& result : formula.outgoing) {
        if (result) result = copy(*result);
      }
    }
  }
  std::ranges::for_each(results, copy_sum);
}

std::vector<bool> Gradients::skipped_steps(const std::vector<bool>& unwanted) const {
  std::vector<bool> is_skipped(steps.size());
  if (std::count(unwanted.begin(), unwanted.end(), true) == 0) return is_skipped;
  std::vector<bool> is_needed(empty_graph.values.size());
  const auto need = [&](const Sum& sum) {
    for (const ValueId term : sum.terms) is_needed[index_of(term)] = true;
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (!unwanted[i]) need(results[i]);
  }
  for (size_t i = steps.size(); i-- > 0;) {
    is_skipped[i] = std::ranges::none_of(
        steps[i].outgoing, [&](ValueId id) -> bool { return is_needed[index_of(id)]; });
    if (!is_skipped[i]) std::ranges::for_each(steps[i].incoming, need);
  }
  return is_skipped;
}

std::vector<bool> Gradients::used_by_skipped_steps(const std::vector<bool>& unwanted) const {
  const std::vector<bool> is_skipped = skipped_steps(unwanted);
  std::vector<bool> is_used(empty_graph.values.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (is_skipped[i]) steps[i].for_each_use([&](ValueId id) { is_used[index_of(id)] = true; });
  }
  return is_used;
}

Graph Gradients::assemble(const std::vector<bool>& given, const std::vector<bool>& unwanted) const {
  BackwardGraphBuilder builder(empty_graph);
  for (size_t i = 0; i < output_count; ++i) {
    if (given[i]) builder.add_output_gradient(empty_graph.body.parameters[i]);
  }
  const std::vector<bool> is_skipped = skipped_steps(unwanted);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!is_skipped[i]) builder.add(steps[i]);
  }
  return std::move(builder).finish(results, unwanted);
}

}  // namespace opscope::graph
