// The results that are views of an input which needs a gradient. A replay makes them with autograd
// on, by the operators that eager used, so they have eager's own history and are no part of the
// traced backward.
#pragma once

#include "replay/operator_call.h"
#include "replay/tracer.h"

namespace opscope::replay {

class InputViews {
 public:
  /// `tensor`, which is `value`, is a view of the input at this position. Returns its place among
  /// what make() gives. Throws FallbackReason.
  uint32_t add(const Tracer& tracer, const at::Tensor& tensor, graph::ValueId value, size_t input);
  /// Call after the last add(). Throws FallbackReason.
  void finish(const Tracer& tracer) const;
  [[nodiscard]] Registers make(const Tensors& inputs) const;

 private:
  struct Returned {
    graph::ValueId value;
    std::vector<std::string> history;
    size_t input;
  };

  uint32_t register_of(const Tracer& tracer, graph::ValueId value);

  // Each gives the next registers: an input's position, or an operator.
  std::vector<std::variant<size_t, OperatorCall>> sources_;
  std::unordered_map<graph::ValueId, uint32_t> registers_;
  std::vector<Returned> returned_;
};

}  // namespace opscope::replay
