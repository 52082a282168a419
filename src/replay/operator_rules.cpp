#include "replay/operator_rules.h"

#include <algorithm>

namespace opscope::replay {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_torchs_own(const c10::OperatorHandle& op) {
  return op.schema().name().starts_with("aten::");
}

/// These read a tensor through its address, and act on what they find.
bool hides_data_dependence(const c10::FunctionSchema& schema) {
  const std::string& name = schema.name();
  const std::string& overload = schema.overload_name();
  return is_among(name, {"aten::_pack_padded_sequence", "aten::_pad_packed_sequence",
                         "aten::_pack_padded_sequence_backward", "aten::choose_qparams_optimized",
                         "aten::_fused_moving_avg_obs_fq_helper"}) ||
         name.starts_with("aten::fbgemm_") || name.starts_with("aten::_sobol_") ||
         (overload == "data" &&
          is_among(name, {"aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"})) ||
         (name == "aten::ctc_loss" && overload == "Tensor") ||
         (name == "aten::tensor_split" && overload.starts_with("tensor_"));
}

bool is_literally(const graph::Node& node, std::string_view input, double number) {
  const graph::Operand* operand = node.find(input);
  return operand != nullptr && operand->is_number() && operand->number() == number;
}

}  // namespace

OperatorHandling handling_of(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             c10::ArrayRef<c10::IValue> arguments) {
  using c10::DispatchKey;
  const std::string& name = op.schema().name();
  if (name.starts_with("profiler::")) return OperatorHandling::kIgnore;
  // The second is how Tensor::set_data shows. A collective that was rolled back would run twice.
  if (hides_data_dependence(op.schema()) || name == "aten::_has_compatible_shallow_copy_type" ||
      name == "aten::_make_dual" || name.find("c10d") < name.find("::")) {
    return OperatorHandling::kUnsupported;
  }
  if (keys.has_any(c10::autocast_dispatch_keyset)) return OperatorHandling::kDecompose;
  // Inside, the first two give numbers where they give bools, and one_hot checks its input's range.
  // A custom operator stays whole even if it is composite, since it may work on raw memory.
  if (is_among(name, {"aten::item", "aten::is_nonzero", "aten::one_hot"}) || !is_torchs_own(op)) {
    return OperatorHandling::kRecord;
  }
  // Unless it needs a gradient, this one works on raw memory too.
  if (name == "aten::max_pool1d" &&
      !(at::GradMode::is_enabled() && arguments[0].toTensor().requires_grad())) {
    return OperatorHandling::kRecord;
  }
  const DispatchKey backend =
      c10::toRuntimePerBackendFunctionalityKey(DispatchKey::Dense, keys.highestBackendKey());
  const bool is_composite = op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
                            !op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) &&
                            !op.hasKernelForDispatchKey(backend);
  return is_composite ? OperatorHandling::kDecompose : OperatorHandling::kRecord;
}

void mark_effects(const c10::OperatorHandle& op, graph::Node& node) {
  if (!is_torchs_own(op)) {
    node.effect = graph::Effect::kOpaque;
  } else if (op.hasTag(at::Tag::nondeterministic_seeded) && !is_literally(node, "dropout_p", 0)) {
    node.effect = graph::Effect::kRandom;
  }
  // Batch normalisation updates its statistics, and its schemas do not say so.
  const bool updates_statistics = node.op.find("batch_norm") != std::string::npos &&
                                  node.op.find("backward") == std::string::npos &&
                                  node.op.find("no_training") == std::string::npos &&
                                  node.op.find("no_update") == std::string::npos &&
                                  !is_literally(node, "training", 0);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const c10::AliasInfo* alias = op.schema().arguments()[i].alias_info();
    graph::Input& input = node.inputs[i];
    const bool is_declared =
        alias != nullptr && (alias->isWrite() || std::ranges::any_of(alias->containedTypes(),
                                                                     &c10::AliasInfo::isWrite));
    const bool is_statistic = updates_statistics && input.name.starts_with("running_");
    if ((is_declared || is_statistic) && !input.operand.is_none()) {
      input.access = graph::Access::kWrite;
    }
  }
}

bool has_varying_sizes(const c10::OperatorHandle& op, const graph::Node& node,
                       const graph::Graph& graph) {
  if (node.aten_name() == "one_hot") return is_literally(node, "num_classes", -1);
  if (node.aten_name() != "index") {
    return node.effect == graph::Effect::kOpaque || op.hasTag(at::Tag::dynamic_output_shape) ||
           node.op.find("unique") != std::string::npos;
  }
  bool has_mask = false;
  for_each_value(node.at("indices"), [&](graph::ValueId index) {
    has_mask |= !graph[index].type.dtype.starts_with("int");
  });
  return has_mask;
}

InitialContents initial_contents_of(const graph::Node& node) {
  const std::string_view name = node.aten_name();
  if (name.starts_with("empty") || name.starts_with("new_empty"))
    return InitialContents::kUninitialized;
  const bool is_default = is_among(name, {"zeros", "zeros_like", "new_zeros", "ones", "ones_like",
                                          "new_ones", "full", "full_like", "new_full", "clone"});
  return is_default ? InitialContents::kDefault : InitialContents::kComputed;
}

bool reads_contents(const graph::Node& node) {
  return !node.aten_name().ends_with("_like") && !node.aten_name().starts_with("new_");
}

bool ignores_offset(const graph::Node& node) {
  const graph::Operand* offset = node.find("storage_offset");
  return offset != nullptr && !offset->is_none();
}

}  // namespace opscope::replay
