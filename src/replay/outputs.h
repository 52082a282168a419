// How a call's outputs alias its inputs and one another: as the same tensor, as views, or
// by a version counter. A graph runs below autograd, which knows none of that until it is told.
#pragma once

#include <torch/csrc/autograd/variable.h>

#include "replay/input_views.h"

namespace opscope::replay {

class Outputs {
 public:
  /// Adds to `tensors`, which the function returned, the bases of the views among them. Then makes
  /// all of them results of the tracer's graph. Throws FallbackReason.
  Outputs(Tracer& tracer, Tensors& tensors);

  /// Those that the function returned come first.
  [[nodiscard]] size_t returned_count() const { return returned_count_; }
  /// Whether it needs a gradient, and is neither an input nor a view of one.
  [[nodiscard]] bool has_history(size_t output) const { return outputs_[output].has_history; }

  /// Whether views of these inputs may be written as views of the traced ones could.
  [[nodiscard]] bool accepts(const Tensors& inputs) const;
  /// Takes the outputs out of a graph's results, and makes them alias as the traced ones did.
  [[nodiscard]] Tensors take(std::vector<c10::IValue>& results, const Tensors& inputs) const;

 private:
  using CreationMeta = torch::autograd::CreationMeta;

  struct TensorSource {
    bool is_input;
    size_t index;
  };
  struct ViewOutput {
    TensorSource base;
    CreationMeta creation;
    CreationMeta creation_of_base;
    // For views that as_strided() cannot make again, such as those of another dtype.
    std::shared_ptr<const torch::autograd::ViewFunc> function = {};
    std::function<at::Tensor(const at::Tensor&)> inverse = {};
  };
  struct Output {
    std::optional<size_t> same_input = {};
    std::optional<uint32_t> input_view = {};
    std::optional<ViewOutput> view = {};
    std::optional<TensorSource> same_version = {};
    bool has_history = false;
  };

  Output describe(Tracer& tracer, Tensors& tensors, size_t position);
  static std::optional<ViewOutput> describe_view(const Tracer& tracer, Tensors& tensors,
                                                 size_t position, std::optional<size_t> input);
  static at::Tensor make_view(const ViewOutput& view, const at::Tensor& base,
                              const at::Tensor& tensor);

  size_t returned_count_;
  std::vector<Output> outputs_;
  InputViews input_views_;
};

}  // namespace opscope::replay
