// Convolution, pooling, normalisation, attention and recurrence.
#include <cmath>
#include <limits>

#include "graph/onnx/emitter.h"

namespace opscope::graph {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// An entry for each spatial dimension, `times` over. torch lets one stand for all.
Operand spatial(const Emitter& e, std::string_view input, size_t count, size_t times = 1) {
  Dimensions given = e.node.at(input).integers();
  if (given.empty()) given = e.node.at("kernel_size").integers();  // A pool's default stride.
  Dimensions all;
  for (size_t i = 0; i < count * times; ++i) all.push_back(given.at(i % given.size()));
  return Operand::of(all);
}

ValueId convolution(Emitter& e) {
  const size_t count = e.result().shape().size() - 2;
  std::vector<ValueId> inputs = {e.input("input"), e.input("weight")};
  if (e.has("bias")) inputs.push_back(e.input("bias"));
  std::vector<Input> attributes = {{"strides", spatial(e, "stride", count)},
                                   {"pads", spatial(e, "padding", count, 2)},
                                   {"dilations", spatial(e, "dilation", count)},
                                   {"group", {e.integer("groups")}}};
  if (e.integer("transposed") == 0) return e.emit("Conv", inputs, attributes);
  attributes.push_back({"output_padding", spatial(e, "output_padding", count)});
  return e.emit("ConvTranspose", inputs, attributes);
}

ValueId pool(Emitter& e, const char* op, const Input& extra) {
  if (e.result().shape().size() != 4) e.unsupported("it has no batch dimension");
  if (e.has("divisor_override")) e.unsupported("it overrides the divisor");
  return e.emit(op, {e.input("self")},
                {{"kernel_shape", spatial(e, "kernel_size", 2)},
                 {"strides", spatial(e, "stride", 2)},
                 {"pads", spatial(e, "padding", 2, 2)},
                 {"ceil_mode", {e.integer("ceil_mode")}},
                 extra});
}

ValueId adaptive_average_pool(Emitter& e) {
  const Dimensions from = e.type("self").shape();
  const Dimensions to = e.result().shape();
  if (from.size() != 4 || to.at(2) * to.at(3) == 0 || from[2] % to[2] != 0 ||
      from[3] % to[3] != 0) {
    e.unsupported("its windows are not all of one size");
  }
  const Operand window = Operand::of(Dimensions{from[2] / to[2], from[3] / to[3]});
  return e.emit("AveragePool", {e.input("self")}, {{"kernel_shape", window}, {"strides", window}});
}

ValueId affine(Emitter& e, std::string_view input, double otherwise, const Dimensions& shape) {
  if (e.has(input)) return e.promoted(input);
  return e.emit("Expand", {e.number(otherwise), e.integers(shape)});
}

ValueId batch_norm(Emitter& e) {
  if (e.integer("training") != 0) e.unsupported("it uses the batch's statistics; call eval()");
  const Dimensions channels = {e.result().shape().at(1)};
  return e.emit("BatchNormalization",
                {e.input("input"), affine(e, "weight", 1, channels), affine(e, "bias", 0, channels),
                 e.promoted("running_mean"), e.promoted("running_var")},
                {{"epsilon", e.node.at("eps")}});
}

ValueId layer_norm(Emitter& e) {
  const Dimensions shape = e.node.at("normalized_shape").integers();
  return e.emit("LayerNormalization",
                {e.input("input"), affine(e, "weight", 1, shape), affine(e, "bias", 0, shape)},
                {{"axis", {-static_cast<int64_t>(shape.size())}}, {"epsilon", e.node.at("eps")}});
}

/// A row that is masked whole gives zeros, not NaN.
ValueId safe_softmax(Emitter& e, ValueId scores, int64_t axis) {
  const ValueId top = e.emit("ReduceMax", {scores, e.integers({axis})});
  return e.emit("Where", {e.emit("Equal", {top, e.number(kMinusInfinity)}), e.number(0),
                          e.emit("Softmax", {scores}, {{"axis", {axis}}})});
}

ValueId attention(Emitter& e) {
  if (e.node.at("dropout_p").number() != 0) e.unsupported("it has dropout; call eval()");
  const Dimensions query = e.type("query").shape();
  const Dimensions key = e.type("key").shape();
  const auto for_each_head = [&](std::string_view input) {
    if (key.at(1) == query.at(1)) return e.input(input);
    Dimensions heads(query[1]);
    for (int64_t i = 0; i < query[1]; ++i) heads[i] = i * key[1] / query[1];
    return e.emit("Gather", {e.input(input), e.integers(heads)}, {{"axis", {int64_t{1}}}});
  };
  const double scale = e.has("scale") ? e.node.at("scale").number()
                                      : 1 / std::sqrt(static_cast<double>(query.at(3)));
  ValueId scores = e.emit("MatMul", {e.input("query"), e.transpose(for_each_head("key"), 4, 2, 3)});
  scores = e.emit("Mul", {scores, e.number(scale)});
  if (e.has("attn_mask")) scores = e.emit("Add", {scores, e.promoted("attn_mask")});
  if (e.integer("is_causal") != 0) {
    const ValueId hidden =
        e.emit("Expand", {e.number(kMinusInfinity), e.integers({query.at(2), key.at(2)})});
    scores = e.emit("Add", {scores, e.emit("Trilu", {hidden, e.tensor({int64_t{1}}, "int64")})});
  }
  return e.emit("MatMul", {safe_softmax(e, scores, -1), for_each_head("value")});
}

/// One direction of one layer. torch takes its other recurrent layers apart, step by step.
Lowered lstm(Emitter& e) {
  constexpr int64_t kLstmMode = 2;
  if (e.integer("mode") != kLstmMode) e.unsupported("it is no LSTM");
  const int64_t width = e.integer("hidden_size");
  const Dimensions input = e.type("input").shape();
  // torch's gates are input, forget, cell and output. ONNX has the output gate second.
  const auto gates = [&](std::string_view name) {
    const ValueId by_gate = e.reshape(e.input(name), {4, width, -1});
    return e.reshape(e.emit("Gather", {by_gate, e.integers({0, 3, 1, 2})}), {1, 4 * width, -1});
  };
  const ValueId biases =
      e.integer("has_biases") != 0
          ? e.emit("Concat", {gates("weight2"), gates("weight3")}, {{"axis", {int64_t{1}}}})
          : e.emit("Expand", {e.number(0), e.integers({8 * width})});
  const auto state = [&](std::string_view name) {
    return e.reshape(e.input(name), {1, input.at(1), width});
  };
  e.emit("LSTM",
         {e.input("input"), gates("weight0"), gates("weight1"), e.reshape(biases, {1, 8 * width}),
          e.cast(e.integers(Dimensions(input.at(1), input.at(0))), "int32"), state("hx_"),
          state("cx_")},
         {{"hidden_size", {width}},
          {"direction", {std::string(e.integer("reverse") != 0 ? "reverse" : "forward")}}});
  std::vector<ValueId> outputs = e.add_outputs(3);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = e.reshape(outputs[i], e.result(i).shape());
  return outputs;
}

}  // namespace

void add_layer_rules(OnnxRules& rules) {
  rules["mkldnn_rnn_layer"] = lstm;
  rules["convolution"] = convolution;
  rules["max_pool2d_with_indices"] = [](Emitter& e) {
    return pool(e, "MaxPool", {"dilations", spatial(e, "dilation", 2)});
  };
  rules["avg_pool2d"] = [](Emitter& e) {
    return pool(e, "AveragePool", {"count_include_pad", {e.integer("count_include_pad")}});
  };
  rules["_adaptive_avg_pool2d"] = adaptive_average_pool;
  rules["native_batch_norm"] = batch_norm;
  rules["native_layer_norm"] = layer_norm;
  rules["_softmax"] = [](Emitter& e) {
    return e.emit("Softmax", {e.promoted("self")}, {{"axis", {e.axis()}}});
  };
  rules["_log_softmax"] = [](Emitter& e) {
    return e.emit("LogSoftmax", {e.promoted("self")}, {{"axis", {e.axis()}}});
  };
  rules["_safe_softmax"] = [](Emitter& e) { return safe_softmax(e, e.promoted("self"), e.axis()); };
  rules["_scaled_dot_product_flash_attention_for_cpu"] = attention;
}

}  // namespace opscope::graph
