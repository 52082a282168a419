#include "replay/values.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/jit_type.h>

#include "graph/text.h"

namespace opscope::replay {
namespace {

using graph::Operand;
using graph::OperandList;

constexpr std::string_view kMemoryFormats[] = {"contiguous_format", "preserve_format",
                                               "channels_last", "channels_last_3d"};

at::Scalar scalar_from(const Operand& literal) {
  if (const auto* flag = literal.get<bool>()) return *flag;
  if (const auto* integer = literal.get<int64_t>()) return *integer;
  if (const auto* parts = literal.get<OperandList>()) {
    return c10::complex<double>(parts->at(0).number(), parts->at(1).number());
  }
  return literal.as<double>();
}

/// Kernels expect lists of int where a schema says SymInt or ScalarType.
c10::TypePtr runtime_type(const c10::TypePtr& type) {
  switch (type->kind()) {
    case c10::TypeKind::SymIntType:
    case c10::TypeKind::ScalarTypeType:
      return c10::IntType::get();
    default:
      return type;
  }
}

}  // namespace

bool is_plain(const at::Tensor& tensor) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kUnusual({DispatchKey::Python, DispatchKey::Functionalize,
                                          DispatchKey::ZeroTensor, DispatchKey::FuncTorchBatched,
                                          DispatchKey::FuncTorchGradWrapper, DispatchKey::Batched,
                                          DispatchKey::Fake});
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized() &&
         !tensor.is_meta() && tensor.has_storage() && !tensor.key_set().has_any(kUnusual) &&
         !tensor._fw_grad(0).defined();
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

at::ScalarType dtype_named(std::string_view name) {
  for (int i = 0; i < static_cast<int>(at::ScalarType::Undefined); ++i) {
    const auto dtype = static_cast<at::ScalarType>(i);
    if (c10::getDtypeNames(dtype).first == name) return dtype;
  }
  throw graph::GraphError("there is no dtype " + std::string(name));
}

graph::Type type_of(const c10::IValue& value) {
  using graph::TypeKind;
  if (value.isBool()) return {TypeKind::kBool};
  if (value.isInt()) return {TypeKind::kInt};
  if (value.isDouble()) return {TypeKind::kFloat};
  if (!value.isTensor()) return {value.isNone() ? TypeKind::kNone : TypeKind::kAny};
  const at::Tensor& tensor = value.toTensor();
  if (!tensor.defined()) return {TypeKind::kNone};
  return {TypeKind::kTensor,    dtype_name(tensor.scalar_type()), tensor.device().str(),
          tensor.sizes().vec(), tensor.strides().vec(),           tensor.requires_grad()};
}

TensorMetadata::TensorMetadata(const at::Tensor& tensor)
    : keys_(tensor.key_set()),
      dtype_(tensor.dtype()),
      device_(tensor.device()),
      requires_grad_(tensor.requires_grad()),
      sizes_(tensor.sizes()),
      strides_(tensor.strides()) {}

bool TensorMetadata::matches_data(const at::Tensor& tensor) const {
  return tensor.key_set() == keys_ && tensor.dtype() == dtype_ && tensor.device() == device_ &&
         tensor.sizes().equals(sizes_) && tensor.strides().equals(strides_);
}

bool TensorMetadata::matches(const at::Tensor& tensor) const {
  return matches_data(tensor) && tensor.requires_grad() == requires_grad_;
}

c10::TypePtr without_optional(const c10::TypePtr& type) {
  const bool is_optional = type && type->kind() == c10::TypeKind::OptionalType;
  return is_optional ? type->containedType(0) : type;
}

std::optional<Operand> to_literal(const c10::IValue& value, c10::TypePtr type) {
  type = without_optional(type);
  if (value.isNone()) return Operand{};
  if (value.isBool()) return Operand{value.toBool()};
  if (value.isDouble()) return Operand{value.toDouble()};
  if (value.isString()) return Operand{value.toStringRef()};
  if (value.isDevice()) return Operand{value.toDevice().str()};
  if (value.isInt()) {
    const c10::TypeKind kind = type ? type->kind() : c10::TypeKind::IntType;
    if (kind == c10::TypeKind::ScalarTypeType) return Operand{dtype_name(value.toScalarType())};
    if (kind == c10::TypeKind::LayoutType && value.toLayout() == at::kStrided) {
      return Operand{"strided"};
    }
    if (kind != c10::TypeKind::MemoryFormatType) return Operand{value.toInt()};
    return Operand{std::string(kMemoryFormats[value.toInt()])};
  }
  OperandList list;
  if (value.isComplexDouble()) {
    list.emplace_back().content = value.toComplexDouble().real();
    list.emplace_back().content = value.toComplexDouble().imag();
    return Operand{std::move(list)};
  }
  if (!value.isList()) return std::nullopt;
  for (const c10::IValue& element : value.toListRef()) {
    std::optional<Operand> literal = to_literal(element);
    if (!literal) return std::nullopt;
    list.push_back(std::move(*literal));
  }
  return Operand{std::move(list)};
}

c10::IValue from_literal(const Operand& literal, const c10::TypePtr& type) {
  using c10::TypeKind;
  if (literal.is_none()) return type->kind() == TypeKind::TensorType ? at::Tensor() : c10::IValue();
  const c10::TypePtr held = without_optional(type);
  if (held->kind() == TypeKind::TensorType)
    return at::native::wrapped_scalar_tensor(scalar_from(literal));
  if (held->kind() == TypeKind::ListType) {
    c10::impl::GenericList list(runtime_type(held->containedType(0)));
    for (const Operand& element : literal.as<OperandList>()) {
      list.push_back(from_literal(element, held->containedType(0)));
    }
    return list;
  }
  const auto* text = literal.get<std::string>();
  if (text == nullptr) return scalar_from(literal);
  switch (held->kind()) {
    case TypeKind::ScalarTypeType:
      return dtype_named(*text);
    case TypeKind::DeviceObjType:
      return at::Device(*text);
    case TypeKind::LayoutType:
      return at::kStrided;
    case TypeKind::MemoryFormatType:
      return std::ranges::find(kMemoryFormats, *text) - std::begin(kMemoryFormats);
    default:
      return *text;
  }
}

int64_t Constants::intern(const at::Tensor& tensor) {
  at::Tensor copy = tensor.detach().clone(at::MemoryFormat::Contiguous);
  const at::Tensor bytes = copy.cpu();
  std::string key = to_text(type_of(copy));
  key.append(static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes());
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = interned_.emplace(std::move(key), tensors_.size());
  if (is_new) tensors_.push_back(std::move(copy));
  return entry->second;
}

Tensors Constants::all() const {
  const std::lock_guard lock(mutex_);
  return tensors_;
}

}  // namespace opscope::replay
