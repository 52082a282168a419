#include "graph/gradients.h"

#include <algorithm>
#include <unordered_map>

namespace opscope::graph {
namespace {

class Assembler {
 public:
  explicit Assembler(const Graph& frame)
      : graph_(frame), is_present_(frame.values.size()), stand_ins_(frame.values.size()) {
    for (size_t i = 0; i < stand_ins_.size(); ++i) stand_ins_[i] = static_cast<ValueId>(i);
  }

  /// The steps were traced with one layout of gradient, and their views depend on it.
  void receive(ValueId gradient) {
    is_present_[index_of(gradient)] = true;
    stand_ins_[index_of(gradient)] = restride(gradient, gradient);
  }

  void add(const Gradients::Step& step) {
    if (std::ranges::none_of(step.incoming, [&](const auto& sum) { return is_reached(sum); })) {
      return;
    }
    for (const Gradients::Sum& sum : step.incoming) {
      stand_ins_[index_of(sum.total)] = is_reached(sum) ? add_up(sum) : zeros(sum.total);
    }
    for (Node node : step.nodes) {
      replace_values(node, [&](ValueId value) { return stand_ins_[index_of(value)]; });
      graph_.body.nodes.push_back(std::move(node));
    }
    for (const ValueId gradient : step.outgoing) is_present_[index_of(gradient)] = true;
  }

  Graph finish(const std::vector<Gradients::Sum>& results) && {
    for (const Gradients::Sum& sum : results) {
      Operand result;
      if (is_reached(sum)) result.content = add_up(sum);
      graph_.body.results.push_back(std::move(result));
    }
    return std::move(graph_);
  }

 private:
  [[nodiscard]] bool is_reached(const Gradients::Sum& sum) const {
    return std::ranges::any_of(sum.terms, [&](ValueId id) { return is_present_[index_of(id)]; });
  }

  ValueId emit(std::string_view op, std::vector<Input> inputs, ValueId like) {
    const ValueId output = graph_.derive(like);
    graph_.body.nodes.push_back({std::string(op), std::move(inputs), {output}});
    return output;
  }

  ValueId restride(ValueId value, ValueId like) {
    return emit(
        kRestride,
        {{"value", {value}, Access::kView}, {"strides", Operand::of(graph_[like].type.strides)}},
        like);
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
      if (is_present_[index_of(term)]) terms.push_back(stand_ins_[index_of(term)]);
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
  std::vector<ValueId> stand_ins_;
};

}  // namespace

void Gradients::adopt_values(const std::vector<Value>& values) {
  std::unordered_map<ValueId, ValueId> adopted;
  const auto adopt = [&](ValueId id) {
    const auto [entry, is_new] = adopted.try_emplace(id);
    if (is_new) entry->second = frame.add(values[index_of(id)].type, values[index_of(id)].name);
    return entry->second;
  };
  const auto adopt_all = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) id = adopt(id);
  };
  const auto adopt_sum = [&](Sum& sum) {
    adopt_all(sum.terms);
    sum.total = adopt(sum.total);
  };
  adopt_all(frame.body.parameters);
  for (Step& step : steps) {
    std::ranges::for_each(step.incoming, adopt_sum);
    for (Node& node : step.nodes) {
      replace_values(node, adopt);
      adopt_all(node.outputs);
    }
    adopt_all(step.outgoing);
  }
  std::ranges::for_each(results, adopt_sum);
}

Graph Gradients::assemble(const std::vector<bool>& given) const {
  Assembler assembler(frame);
  for (size_t i = 0; i < output_count; ++i) {
    if (given[i]) assembler.receive(frame.body.parameters[i]);
  }
  for (const Step& step : steps) assembler.add(step);
  return std::move(assembler).finish(results);
}

}  // namespace opscope::graph
