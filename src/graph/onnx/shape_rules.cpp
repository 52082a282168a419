// Views, indexing and factories. Sizes are those that were traced.
#include "graph/onnx/emitter.h"

namespace opscope::graph {
namespace {

ValueId slice(Emitter& e, int64_t start, int64_t end, int64_t step) {
  return e.emit("Slice", {e.input("self"), e.integers({start}), e.integers({end}),
                          e.integers({e.axis()}), e.integers({step})});
}

Lowered split(Emitter& e) {
  Dimensions lengths;
  for (size_t i = 0; i < e.node.outputs.size(); ++i) {
    lengths.push_back(e.result(i).shape().at(e.axis()));
  }
  e.emit("Split", {e.input("self"), e.integers(lengths)}, {{"axis", {e.axis()}}});
  return e.add_outputs(lengths.size());
}

Lowered unbind(Emitter& e) {
  std::vector<ValueId> parts;
  for (size_t i = 0; i < e.node.outputs.size(); ++i) {
    const ValueId index = e.tensor({static_cast<int64_t>(i)}, "int64");
    parts.push_back(e.emit("Gather", {e.input("self"), index}, {{"axis", {e.axis()}}}));
  }
  return parts;
}

ValueId concatenate(Emitter& e, bool new_dimension) {
  const Type result = e.result();
  int64_t axis = e.integer("dim");
  if (axis < 0) axis += static_cast<int64_t>(result.shape().size());
  std::vector<ValueId> parts;
  for (const Operand& part : e.node.at("tensors").as<OperandList>()) {
    if (!new_dimension && e.type(part).shape().size() != result.shape().size()) continue;  // Empty.
    parts.push_back(e.tensor(part, result.dtype));
    if (new_dimension) parts.back() = e.emit("Unsqueeze", {parts.back(), e.integers({axis})});
  }
  return e.emit("Concat", parts, {{"axis", {axis}}});
}

ValueId advanced_index(Emitter& e) {
  std::vector<const Operand*> indices;
  int64_t skipped = 0;
  for (const Operand& operand : e.node.at("indices").as<OperandList>()) {
    if (operand.is_none() && indices.empty()) {
      ++skipped;
    } else if (operand.is_none() || !e.type(operand).dtype.starts_with("int")) {
      e.unsupported("its indices are masks, or are not side by side");
    } else {
      indices.push_back(&operand);
    }
  }
  if (indices.size() == 1) {
    return e.emit("Gather", {e.input("self"), e.tensor(*indices[0])}, {{"axis", {skipped}}});
  }
  if (skipped != 0) e.unsupported("several indices follow a slice");
  Dimensions shape = e.result().shape();
  shape.resize(shape.size() + indices.size() - e.type("self").shape().size());
  std::vector<ValueId> columns;
  for (const Operand* operand : indices) {
    const ValueId full = e.emit("Expand", {e.tensor(*operand, "int64"), e.integers(shape)});
    columns.push_back(e.emit("Unsqueeze", {full, e.integers({-1})}));
  }
  const ValueId points = e.emit("Concat", columns, {{"axis", {int64_t{-1}}}});
  return e.emit("GatherND", {e.input("self"), points});
}

ValueId arange(Emitter& e) {
  const std::string dtype = e.result().dtype.starts_with("int") ? "int64" : "float64";
  const auto count = [&](int64_t number) { return e.tensor({number}, dtype); };
  ValueId range = e.emit("Range", {count(0), count(e.result().element_count()), count(1)});
  if (e.has("step")) range = e.emit("Mul", {range, e.input("step", dtype)});
  if (e.has("start")) range = e.emit("Add", {range, e.input("start", dtype)});
  return e.cast(range, e.result().dtype);
}

ValueId pad(Emitter& e) {
  const Dimensions amounts = e.node.at("pad").integers();
  const size_t rank = e.result().shape().size();
  Dimensions pads(2 * rank);
  for (size_t i = 0; i < amounts.size(); ++i) {
    pads.at(i % 2 * rank + rank - 1 - i / 2) = amounts[i];
  }
  return e.emit("Pad", {e.input("self"), e.integers(pads), e.promoted("value")});
}

ValueId roll(Emitter& e) {
  const Dimensions shifts = e.node.at("shifts").integers();
  const Dimensions dimensions = e.node.at("dims").integers();
  const Dimensions shape =
      dimensions.empty() ? Dimensions{e.result().element_count()} : e.result().shape();
  ValueId value = e.reshape(e.input("self"), shape);
  for (size_t i = 0; i < shifts.size() && e.result().element_count() != 0; ++i) {
    const auto rank = static_cast<int64_t>(shape.size());
    const int64_t axis = dimensions.empty() ? 0 : (dimensions.at(i) + rank) % rank;
    const int64_t size = shape.at(axis);
    const ValueId cut = e.integers({size - (shifts[i] % size + size) % size});
    const ValueId last = e.emit("Slice", {value, cut, e.integers({size}), e.integers({axis})});
    const ValueId first = e.emit("Slice", {value, e.integers({0}), cut, e.integers({axis})});
    value = e.emit("Concat", {last, first}, {{"axis", {axis}}});
  }
  return e.reshape(value, e.result().shape());
}

/// Pooling uses it to give dimensions of size one the strides of a memory format.
ValueId as_strided(Emitter& e) {
  const Type self = e.type("self");
  const Dimensions sizes = self.shape();
  const Dimensions strides = e.node.at("stride").integers();
  bool is_same = !e.has("storage_offset") && sizes == e.result().shape();
  for (size_t d = 0; is_same && d < sizes.size(); ++d) {
    is_same = sizes[d] == 1 || self.strides.at(d) == strides.at(d);
  }
  if (!is_same) e.unsupported("it rearranges memory");
  return e.reshape(e.input("self"), sizes);
}

void add_views(OnnxRules& rules) {
  rules["roll"] = roll;
  rules["as_strided"] = as_strided;
  for (const char* name : {"view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "item",
                           "_local_scalar_dense"}) {
    rules[name] = [](Emitter& e) {
      if (e.has("dtype")) e.unsupported("it reinterprets memory");
      return e.reshape(e.input("self"), e.result().shape());
    };
  }
  for (const char* name : {"alias", "detach", "clone", "lift_fresh_copy", "_to_copy"}) {
    rules[name] = [](Emitter& e) { return e.promoted("self"); };
  }
  rules["is_nonzero"] = [](Emitter& e) { return e.reshape(e.input("self", "bool"), {}); };
  rules["expand"] = [](Emitter& e) { return e.expand(e.input("self")); };
  rules["t"] = [](Emitter& e) {
    return e.result().shape().size() < 2 ? e.input("self") : e.transpose(e.input("self"), 2, 0, 1);
  };
  rules["transpose"] = [](Emitter& e) {
    return e.transpose(e.input("self"), e.result().shape().size(), e.axis("dim0"), e.axis("dim1"));
  };
  rules["permute"] = [](Emitter& e) {
    Dimensions order = e.node.at("dims").integers();
    for (int64_t& axis : order) axis += axis < 0 ? static_cast<int64_t>(order.size()) : 0;
    return e.emit("Transpose", {e.input("self")}, {{"perm", Operand::of(order)}});
  };
  rules["slice"] = [](Emitter& e) {
    return slice(e, e.has("start") ? e.integer("start") : 0,
                 e.has("end") ? e.integer("end") : INT64_MAX, e.integer("step"));
  };
  for (const char* name : {"split", "split_with_sizes", "unsafe_split"}) rules[name] = split;
  rules["unbind"] = unbind;
  rules["cat"] = [](Emitter& e) { return concatenate(e, false); };
  rules["stack"] = [](Emitter& e) { return concatenate(e, true); };
  rules["repeat"] = [](Emitter& e) {
    const Dimensions repeats = e.node.at("repeats").integers();
    const ValueId self =
        e.emit("Expand", {e.input("self"), e.integers(Dimensions(repeats.size(), 1))});
    return e.emit("Tile", {self, e.integers(repeats)});
  };
  rules["constant_pad_nd"] = pad;
}

void add_indexing(OnnxRules& rules) {
  rules["select"] = rules["index_select"] = [](Emitter& e) {
    const ValueId taken =
        e.emit("Gather", {e.input("self"), e.input("index", "int64")}, {{"axis", {e.axis()}}});
    return e.reshape(taken, e.result().shape());
  };
  rules["embedding"] = [](Emitter& e) {
    return e.emit("Gather", {e.input("weight"), e.input("indices")});
  };
  rules["gather"] = [](Emitter& e) {
    return e.emit("GatherElements", {e.input("self"), e.input("index")}, {{"axis", {e.axis()}}});
  };
  rules["index"] = advanced_index;
  rules["tril"] = rules["triu"] = [](Emitter& e) {
    const int64_t upper = e.node.aten_name().starts_with("triu") ? 1 : 0;
    return e.emit("Trilu", {e.input("self"), e.input("diagonal", "int64")}, {{"upper", {upper}}});
  };
}

void add_factories(OnnxRules& rules) {
  for (const char* name : {"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like",
                           "new_empty", "empty_strided"}) {
    rules[name] = [](Emitter& e) { return e.expand(e.number(0)); };
  }
  for (const char* name : {"ones", "ones_like", "new_ones"}) {
    rules[name] = [](Emitter& e) { return e.expand(e.number(1)); };
  }
  for (const char* name : {"full", "full_like", "new_full"}) {
    rules[name] = [](Emitter& e) { return e.expand(e.promoted("fill_value")); };
  }
  rules["fill"] = [](Emitter& e) { return e.expand(e.promoted("value")); };
  rules["copy"] = [](Emitter& e) { return e.expand(e.promoted("src")); };
  rules["scalar_tensor"] = [](Emitter& e) { return e.promoted("s"); };
  rules["arange"] = arange;
}

}  // namespace

void add_shape_rules(OnnxRules& rules) {
  add_views(rules);
  add_indexing(rules);
  add_factories(rules);
}

}  // namespace opscope::graph
