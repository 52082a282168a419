// Sorting, counting and scattering, by which a mixture of experts routes its tokens.
#include "graph/onnx/emitter.h"

namespace opscope::graph {
namespace {

Lowered top_k(Emitter& e, int64_t largest) {
  e.emit("TopK", {e.input("self"), e.integers({e.result().shape().at(e.axis())})},
         {{"axis", {e.axis()}}, {"largest", {largest}}});
  return e.add_outputs(2);
}

ValueId histogram(Emitter& e) {
  const int64_t bins = e.integer("bins");
  const double low = e.node.at("min").number();
  const double high = e.node.at("max").number();
  if (low == high) e.unsupported("its range depends on the values");
  const ValueId x = e.reshape(e.promoted("self"), {-1, 1});
  const ValueId scaled =
      e.emit("Mul", {e.emit("Sub", {x, e.number(low)}), e.number(static_cast<double>(bins))});
  const ValueId place = e.emit("Floor", {e.emit("Div", {scaled, e.number(high - low)})});
  const ValueId bin = e.emit("Min", {place, e.number(static_cast<double>(bins - 1))});
  const ValueId all =
      e.emit("Range", {e.number(0), e.number(static_cast<double>(bins)), e.number(1)});
  const ValueId counts =
      e.emit("And", {e.emit("Equal", {bin, all}), e.emit("LessOrEqual", {x, e.number(high)})});
  return e.reshape(e.emit("ReduceSum", {e.cast(counts, e.result().dtype), e.integers({0})}),
                   {bins});
}

/// torch leaves the rows after the last offset undefined. They go with the last group.
ValueId grouped_product(Emitter& e) {
  const Dimensions weights = e.type("mat2").shape();
  if (e.type("self").shape().size() != 2 || weights.size() != 3 || e.has("bias")) {
    e.unsupported("its groups are not rows that have one matrix each");
  }
  const ValueId offsets = e.input("offs", "int64");
  std::vector<ValueId> products;
  ValueId start = e.integers({0});
  for (int64_t group = 0; group < weights[0]; ++group) {
    const ValueId end = group + 1 == weights[0] ? e.integers({INT64_MAX})
                                                : e.emit("Gather", {offsets, e.integers({group})});
    const ValueId rows = e.emit("Slice", {e.promoted("self"), start, end, e.integers({0})});
    const ValueId matrix = e.emit("Gather", {e.promoted("mat2"), e.tensor({group}, "int64")});
    products.push_back(e.emit("MatMul", {rows, matrix}));
    start = end;
  }
  return e.reshape(e.emit("Concat", products, {{"axis", {int64_t{0}}}}), e.result().shape());
}

ValueId index_put(Emitter& e) {
  const auto& indices = e.node.at("indices").as<OperandList>();
  if (indices.size() != 1 || indices[0].is_none() || !e.type(indices[0]).dtype.starts_with("int")) {
    e.unsupported("it has a mask, or indexes another dimension than the first");
  }
  Dimensions shape = e.type(indices[0]).shape();
  const Dimensions self = e.type("self").shape();
  shape.insert(shape.end(), self.begin() + 1, self.end());
  return e.emit(
      "ScatterND",
      {e.input("self"), e.emit("Unsqueeze", {e.tensor(indices[0], "int64"), e.integers({-1})}),
       e.emit("Expand", {e.promoted("values"), e.integers(shape)})},
      {{"reduction", {std::string(e.integer("accumulate") != 0 ? "add" : "none")}}});
}

ValueId index_copy(Emitter& e) {
  const Dimensions shape = e.type("source").shape();
  Dimensions along(shape.size(), 1);
  along.at(e.axis()) = -1;
  const ValueId index = e.emit("Expand", {e.reshape(e.input("index"), along), e.integers(shape)});
  return e.emit("ScatterElements", {e.input("self"), index, e.input("source")},
                {{"axis", {e.axis()}}});
}

ValueId remainder(Emitter& e) {
  if (!e.result().dtype.starts_with("int")) e.unsupported("its numbers are not integers");
  return e.emit("Mod", {e.promoted("self"), e.promoted("other")});
}

}  // namespace

void add_routing_rules(OnnxRules& rules) {
  rules["topk"] = [](Emitter& e) { return top_k(e, e.integer("largest")); };
  rules["sort"] = [](Emitter& e) { return top_k(e, e.integer("descending")); };
  rules["histc"] = histogram;
  rules["_grouped_mm"] = grouped_product;
  rules["index_put"] = index_put;
  rules["index_copy"] = index_copy;
  rules["remainder"] = remainder;
  rules["floor_divide"] = [](Emitter& e) {
    return e.emit("Div", {e.emit("Sub", {e.promoted("self"), remainder(e)}), e.promoted("other")});
  };
}

}  // namespace opscope::graph
