#include "replay/fusion_call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>
#include <ATen/record_function.h>

namespace opscope::replay {

FusionCall::FusionCall(const graph::Graph& graph, const graph::Node& group, bool is_final)
    : kernel_(graph, group.blocks.at(0), is_final),
      dtype_(dtype_named(graph[group.outputs.at(0)].type.dtype)) {
  for (const graph::ValueId output : group.outputs) output_types_.push_back(graph[output].type);
  for (const graph::ValueId input : group.blocks[0].parameters) {
    input_types_.push_back(graph[input].type);
  }
}

bool FusionCall::run(const Registers& registers, c10::ArrayRef<uint32_t> inputs,
                     torch::jit::Stack& stack) const {
  c10::SmallVector<void*, 16> data;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const at::Tensor& tensor = registers[inputs[i]].toTensor();
    if (!tensor.is_cpu() || !is_plain(tensor) || tensor.is_neg() ||
        tensor.scalar_type() != dtype_ || !tensor.sizes().equals(input_types_[i].shape()) ||
        !tensor.strides().equals(input_types_[i].strides)) {
      return false;
    }
    data.push_back(const_cast<void*>(tensor.const_data_ptr()));
  }
  RECORD_FUNCTION("opscope::fused", c10::ArrayRef<const c10::IValue>());
  for (const graph::Type& type : output_types_) {
    at::Tensor output = at::detail::empty_strided_cpu(type.shape(), type.strides, dtype_);
    data.push_back(output.mutable_data_ptr());
    stack.emplace_back(std::move(output));
  }
  const at::Tensor& last = stack.back().toTensor();
  if (last.numel() < at::internal::GRAIN_SIZE) {
    kernel_.run(data.data(), 0, last.numel());
    return true;
  }
  // at::parallel_for is inline, and would need this library built with torch's own OpenMP. The
  // iterator shares out the same ranges from inside torch.
  const at::Tensor flat = last.as_strided({last.numel()}, {1});
  const auto* start = static_cast<const char*>(data.back());
  const int64_t item_size = last.element_size();
  at::TensorIterator::borrowing_nullary_op(flat).for_each(
      [&](char** range, const int64_t*, int64_t count) {
        const int64_t begin = (range[0] - start) / item_size;
        kernel_.run(data.data(), begin, begin + count);
      });
  return true;
}

}  // namespace opscope::replay
