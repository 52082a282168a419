// Repeats a view without the dispatcher: its sizes and strides follow from those of its input.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <mutex>

#include "graph/ir.h"

namespace opscope::replay {

/// Holds what one node made of the first input that it met. Any thread may use it, below autograd.
class ViewCache {
 public:
  /// Whether the node only gives its one input, `self`, other sizes, strides or another offset.
  static bool serves(const graph::Node& node);
  /// False while a mode or a profiler of this thread waits to see each operator.
  static bool may_skip_dispatcher();

  void store(const at::Tensor& input, const at::Tensor& view);
  /// Undefined unless `input` is like the stored one.
  [[nodiscard]] at::Tensor view_of(const at::Tensor& input) const;

 private:
  std::once_flag once_;
  std::atomic<bool> is_stored_ = false;
  c10::DispatchKeySet keys_;
  at::DimVector input_sizes_, input_strides_, sizes_, strides_;
  int64_t input_extent_ = 0;  // These two are in elements, from the input's offset.
  int64_t offset_ = 0;
};

}  // namespace opscope::replay
