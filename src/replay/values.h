// Translates between torch's values and the graph's.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <mutex>
#include <optional>
#include <unordered_map>

#include "graph/ir.h"

namespace opscope::replay {

using Tensors = std::vector<at::Tensor>;
using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

inline WeakTensor weak_reference_to(const at::Tensor& tensor) {
  return WeakTensor(tensor.getIntrusivePtr());
}

/// Whether it is an ordinary strided tensor with memory of its own.
bool is_plain(const at::Tensor& tensor);
/// For plain tensors: the same for those that may share memory.
inline const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

/// How often it was changed in place, as far as autograd counts.
inline int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

/// Visits the defined tensors of a tensor or a list.
template <class Visit>
void for_each_tensor(const c10::IValue& value, Visit&& visit) {
  if (value.isTensor() && value.toTensor().defined()) {
    visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) for_each_tensor(element, visit);
  }
}

std::string dtype_name(at::ScalarType dtype);
at::ScalarType dtype_named(std::string_view name);

graph::Type type_of(const c10::IValue& value);

/// Everything about a plain tensor that a trace may depend on, but for its contents and its offset.
class TensorMetadata {
 public:
  explicit TensorMetadata(const at::Tensor& tensor);
  [[nodiscard]] bool matches(const at::Tensor& tensor) const;
  /// The same, whether or not it requires a gradient.
  [[nodiscard]] bool matches_data(const at::Tensor& tensor) const;

 private:
  c10::DispatchKeySet keys_;
  caffe2::TypeMeta dtype_;
  at::Device device_;
  bool requires_grad_;
  at::DimVector sizes_;
  at::DimVector strides_;
};

/// T for a schema's Optional[T]. Any other type, or null, is returned as it is.
c10::TypePtr without_optional(const c10::TypePtr& type);
/// Nothing if it holds a tensor, or something that a graph cannot, such as a generator. `type` is
/// what the schema declares, if there is one.
std::optional<graph::Operand> to_literal(const c10::IValue& value, c10::TypePtr type = nullptr);
c10::IValue from_literal(const graph::Operand& literal, const c10::TypePtr& type);

/// The tensors that the prim::Constant nodes of traces name, by their position. Any thread may use
/// it.
class Constants {
 public:
  [[nodiscard]] Tensors all() const;
  /// Adds a copy, unless it has one with the same type and contents, and gives its position.
  int64_t intern(const at::Tensor& tensor);

 private:
  mutable std::mutex mutex_;
  Tensors tensors_;
  std::unordered_map<std::string, int64_t> interned_;
};

}  // namespace opscope::replay
