// Elementwise operators, comparisons, reductions and products.
#include <cmath>
#include <numbers>

#include "graph/onnx/emitter.h"

namespace opscope::graph {
namespace {

using OperatorNames = std::initializer_list<std::pair<const char*, const char*>>;

ValueId scaled(Emitter& e, ValueId value, std::string_view factor) {
  if (!e.has(factor) || e.node.at(factor).number() == 1) return value;
  return e.emit("Mul", {value, e.promoted(factor)});
}

/// The dtype in which torch compares "self" with "other".
std::string comparison_dtype(const Emitter& e) {
  const Type self = e.type("self");
  const auto is_float = [](const std::string& dtype) {
    return dtype.find("float") != std::string::npos;
  };
  const Operand& other = e.node.at("other");
  if (other.is_number()) {
    if (is_float(self.dtype)) return self.dtype;
    return other.get<double>() != nullptr ? "float32" : "int64";
  }
  const std::string dtype = e.type(other).dtype;
  if (!is_float(self.dtype)) return is_float(dtype) ? dtype : "int64";
  if (is_float(dtype) && dtype != self.dtype) e.unsupported("it compares two kinds of float");
  return self.dtype;
}

ValueId compare(Emitter& e, const char* op) {
  const std::string dtype = comparison_dtype(e);
  return e.cast(e.emit(op, {e.input("self", dtype), e.input("other", dtype)}), e.result().dtype);
}

ValueId reduce(Emitter& e, const char* op, ValueId value) {
  std::vector<ValueId> inputs = {value};
  if (e.has("dim") && !e.type("self").shape().empty()) {
    const Operand& dim = e.node.at("dim");
    inputs.push_back(e.integers(dim.is_number() ? Dimensions{e.axis()} : dim.integers()));
  }
  return e.reshape(e.emit(op, inputs), e.result().shape());
}

ValueId index_of_extreme(Emitter& e, const char* op) {
  const ValueId self = e.has("dim") ? e.input("self") : e.reshape(e.input("self"), {-1});
  const int64_t axis = e.has("dim") ? e.axis() : 0;
  return e.reshape(e.emit(op, {self}, {{"axis", {axis}}}), e.result().shape());
}

Lowered extreme(Emitter& e, const std::string& which) {
  if (e.has("other")) return e.emit(which, {e.promoted("self"), e.promoted("other")});
  const ValueId values = reduce(e, ("Reduce" + which).c_str(), e.input("self"));
  if (e.node.outputs.size() == 1) return values;
  return std::vector{values, index_of_extreme(e, ("Arg" + which).c_str())};
}

ValueId clamp(Emitter& e, std::string_view low, std::string_view high) {
  ValueId value = e.promoted("self");
  if (e.has(low)) value = e.emit("Max", {value, e.promoted(low)});
  return e.has(high) ? e.emit("Min", {value, e.promoted(high)}) : value;
}

ValueId gelu(Emitter& e) {
  const ValueId x = e.input("self");
  ValueId curve = {};
  if (e.node.at("approximate").as<std::string>() == "tanh") {
    const ValueId cube = e.emit("Mul", {x, e.emit("Mul", {x, x})});
    const ValueId inner = e.emit("Add", {x, e.emit("Mul", {cube, e.number(0.044715)})});
    curve = e.emit("Tanh", {e.emit("Mul", {inner, e.number(std::sqrt(2 / std::numbers::pi))})});
  } else {
    curve = e.emit("Erf", {e.emit("Div", {x, e.number(std::numbers::sqrt2)})});
  }
  return e.emit("Mul", {e.emit("Mul", {x, e.number(0.5)}), e.emit("Add", {curve, e.number(1)})});
}

ValueId add_product(Emitter& e, std::string_view left, std::string_view right) {
  const ValueId product = scaled(e, e.emit("MatMul", {e.input(left), e.input(right)}), "alpha");
  if (e.node.at("beta").number() == 0) return product;
  return e.emit("Add", {product, scaled(e, e.input("self"), "beta")});
}

void add_arithmetic(OnnxRules& rules) {
  for (const auto& [aten, onnx] : OperatorNames{{"abs", "Abs"},
                                                {"neg", "Neg"},
                                                {"relu", "Relu"},
                                                {"sigmoid", "Sigmoid"},
                                                {"tanh", "Tanh"},
                                                {"exp", "Exp"},
                                                {"log", "Log"},
                                                {"erf", "Erf"},
                                                {"sin", "Sin"},
                                                {"cos", "Cos"},
                                                {"sqrt", "Sqrt"},
                                                {"floor", "Floor"},
                                                {"ceil", "Ceil"},
                                                {"reciprocal", "Reciprocal"},
                                                {"hardswish", "HardSwish"}}) {
    rules[aten] = [op = onnx](Emitter& e) { return e.emit(op, {e.promoted("self")}); };
  }
  for (const auto& [aten, onnx] : OperatorNames{{"add", "Add"},
                                                {"sub", "Sub"},
                                                {"mul", "Mul"},
                                                {"div", "Div"},
                                                {"maximum", "Max"},
                                                {"minimum", "Min"}}) {
    rules[aten] = [op = onnx](Emitter& e) {
      if (e.has("rounding_mode")) e.unsupported("it rounds");
      if (e.result().dtype == "bool") e.unsupported("it does arithmetic on bools");
      return e.emit(op, {e.promoted("self"), scaled(e, e.promoted("other"), "alpha")});
    };
  }
  rules["rsub"] = [](Emitter& e) {
    return e.emit("Sub", {e.promoted("other"), scaled(e, e.promoted("self"), "alpha")});
  };
  rules["pow"] = [](Emitter& e) {
    return e.emit("Pow", {e.promoted("self"), e.promoted("exponent")});
  };
  rules["rsqrt"] = [](Emitter& e) {
    return e.emit("Reciprocal", {e.emit("Sqrt", {e.promoted("self")})});
  };
  rules["silu"] = [](Emitter& e) {
    return e.emit("Mul", {e.input("self"), e.emit("Sigmoid", {e.input("self")})});
  };
  rules["leaky_relu"] = [](Emitter& e) {
    const double slope = e.node.at("negative_slope").number();
    return e.emit("LeakyRelu", {e.input("self")}, {{"alpha", {slope}}});
  };
  rules["hardsigmoid"] = [](Emitter& e) {
    return e.emit("HardSigmoid", {e.input("self")}, {{"alpha", {1.0 / 6}}});
  };
  rules["gelu"] = gelu;
  rules["hardtanh"] = [](Emitter& e) { return clamp(e, "min_val", "max_val"); };
  for (const char* name : {"clamp", "clamp_min", "clamp_max"}) {
    rules[name] = [](Emitter& e) { return clamp(e, "min", "max"); };
  }
  rules["mm"] = rules["bmm"] = [](Emitter& e) {
    return e.emit("MatMul", {e.input("self"), e.input("mat2")});
  };
  rules["mv"] = [](Emitter& e) { return e.emit("MatMul", {e.input("self"), e.input("vec")}); };
  rules["addmm"] = [](Emitter& e) { return add_product(e, "mat1", "mat2"); };
  rules["baddbmm"] = [](Emitter& e) { return add_product(e, "batch1", "batch2"); };
}

void add_logic(OnnxRules& rules) {
  for (const auto& [aten, onnx] : OperatorNames{{"eq", "Equal"},
                                                {"lt", "Less"},
                                                {"le", "LessOrEqual"},
                                                {"gt", "Greater"},
                                                {"ge", "GreaterOrEqual"}}) {
    rules[aten] = [op = onnx](Emitter& e) { return compare(e, op); };
  }
  const auto only_bools = [](const Emitter& e) {
    if (e.result().dtype != "bool") e.unsupported("its result is not bool");
  };
  rules["ne"] = [=](Emitter& e) {
    only_bools(e);
    return e.emit("Not", {compare(e, "Equal")});
  };
  for (const auto& [aten, onnx] : OperatorNames{{"bitwise_and", "And"},
                                                {"logical_and", "And"},
                                                {"bitwise_or", "Or"},
                                                {"logical_or", "Or"},
                                                {"bitwise_not", "Not"},
                                                {"logical_not", "Not"}}) {
    rules[aten] = [only_bools, op = onnx](Emitter& e) {
      only_bools(e);
      if (!e.has("other")) return e.emit(op, {e.promoted("self")});
      return e.emit(op, {e.promoted("self"), e.promoted("other")});
    };
  }
  rules["where"] = [](Emitter& e) {
    return e.emit("Where", {e.input("condition", "bool"), e.promoted("self"), e.promoted("other")});
  };
  rules["masked_fill"] = [](Emitter& e) {
    return e.emit("Where", {e.input("mask"), e.promoted("value"), e.input("self")});
  };
}

void add_reductions(OnnxRules& rules) {
  for (const auto& [aten, onnx] : OperatorNames{{"sum", "ReduceSum"},
                                                {"mean", "ReduceMean"},
                                                {"amax", "ReduceMax"},
                                                {"amin", "ReduceMin"}}) {
    rules[aten] = [op = onnx](Emitter& e) { return reduce(e, op, e.promoted("self")); };
  }
  for (const auto& [aten, onnx] : OperatorNames{{"all", "ReduceMin"}, {"any", "ReduceMax"}}) {
    rules[aten] = [op = onnx](Emitter& e) {
      return e.cast(reduce(e, op, e.cast(e.input("self", "bool"), "int32")), e.result().dtype);
    };
  }
  rules["linalg_vector_norm"] = [](Emitter& e) {
    const double order = e.node.at("ord").number();
    if (order != 1 && order != 2) e.unsupported("its order is neither 1 nor 2");
    return reduce(e, order == 1 ? "ReduceL1" : "ReduceL2", e.promoted("self"));
  };
  rules["max"] = [](Emitter& e) { return extreme(e, "Max"); };
  rules["min"] = [](Emitter& e) { return extreme(e, "Min"); };
  rules["argmax"] = [](Emitter& e) { return index_of_extreme(e, "ArgMax"); };
  rules["argmin"] = [](Emitter& e) { return index_of_extreme(e, "ArgMin"); };
  rules["cumsum"] = [](Emitter& e) {
    return e.emit("CumSum", {e.promoted("self"), e.tensor({e.axis()}, "int64")});
  };
}

}  // namespace

void add_math_rules(OnnxRules& rules) {
  add_arithmetic(rules);
  add_logic(rules);
  add_reductions(rules);
}

}  // namespace opscope::graph
