// Encodes what an operator received, as trace/format.h lays it out. Runs none of the user's code.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <bit>
#include <cstring>

#include "trace/format.h"

namespace opscope::torch_adapter {

/// Stops at the end of its room, and the reader leaves out a value that was cut.
class ArgumentWriter {
 public:
  explicit ArgumentWriter(char* out) : start_(out), at_(out) {}

  [[nodiscard]] size_t size() const { return static_cast<size_t>(at_ - start_); }

  void add(const c10::TensorImpl& tensor) {
    if (&tensor == c10::UndefinedTensorImpl::singleton()) return put(Tag::kNone);
    // Subclasses may override the accessors, even in Python; and those of nested tensors throw.
    const bool is_known = !tensor.has_symbolic_sizes_strides() && !tensor.is_nested();
    const c10::IntArrayRef sizes =
        is_known ? tensor.sizes_default() : c10::IntArrayRef(kUnknownSize);
    put(Tag::kTensor);
    put(tensor.dtype().isScalarType() ? tensor.dtype().toScalarType() : c10::ScalarType::Undefined);
    put(sizes.size());
    for (const int64_t size : sizes) put(size + 1);
  }

  void add(const c10::IValue& value, int depth = 0) {
    if (value.isTensor()) {
      add(*value.unsafeToTensorImpl());
    } else if (value.isInt()) {
      put(Tag::kInteger);
      put(static_cast<uint64_t>(value.toInt()) << 1U ^ static_cast<uint64_t>(value.toInt() >> 63U));
    } else if (value.isNone()) {
      put(Tag::kNone);
    } else if (value.isBool()) {
      put(value.toBool() ? Tag::kTrue : Tag::kFalse);
    } else if (value.isDouble()) {
      put(Tag::kReal);
      put(__builtin_bswap64(std::bit_cast<uint64_t>(value.toDouble())));
    } else if (value.isList() && depth < kDeepest) {
      add_list(value.toListRef(), depth);
    } else {
      add_rare(value, depth);
    }
  }

 private:
  using Tag = trace::ValueTag;

  static constexpr int64_t kUnknownSize = -1;
  static constexpr size_t kLongestList = 16;
  static constexpr size_t kLongestText = 120;
  static constexpr int kDeepest = 3;

  template <class Number>
  void put(Number number) {
    if (size() + trace::kMaxVarintBytes > trace::kMaxArgumentBytes) return;
    auto value = static_cast<uint64_t>(number);
    for (; value > 0x7f; value >>= 7U) *at_++ = static_cast<char>(value | 0x80U);
    *at_++ = static_cast<char>(value);
  }

  void add_list(c10::ArrayRef<c10::IValue> items, int depth) {
    const size_t stored = std::min(items.size(), kLongestList);
    put(Tag::kList);
    put(items.size());
    put(stored);
    for (size_t i = 0; i < stored; ++i) add(items[i], depth + 1);
  }

  void add_text(Tag tag, std::string_view text) {
    const std::string_view more = text.size() > kLongestText ? "..." : "";
    text = text.substr(0, kLongestText);
    put(tag);
    put(text.size() + more.size());
    for (const std::string_view part : {text, more}) {
      const size_t fitting = std::min(part.size(), trace::kMaxArgumentBytes - size());
      std::memcpy(at_, part.data(), fitting);
      at_ += fitting;
    }
  }

  [[gnu::noinline]] void add_rare(const c10::IValue& value, int depth) {
    if (value.isString()) {
      add_text(Tag::kText, value.toStringRef());
    } else if (value.isDevice()) {
      add_text(Tag::kWord, value.toDevice().str());
    } else if (value.isTuple() && depth < kDeepest) {
      add_list(value.toTupleRef().elements().asArrayRef(), depth);
    } else if (value.isComplexDouble()) {
      add_text(Tag::kWord, c10::str(value.toComplexDouble()));
    } else {
      add_text(Tag::kWord, "<" + value.tagKind() + ">");
    }
  }

  char* start_;
  char* at_;
};

inline size_t write_parameters(const void* schema, char* out, size_t room) {
  std::string text;
  for (const c10::Argument& argument :
       static_cast<const c10::FunctionSchema*>(schema)->arguments()) {
    c10::TypePtr type = argument.real_type();
    if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
    text += (text.empty() ? "" : ",") + argument.name();
    if (type->kind() == c10::TypeKind::ScalarTypeType) text += trace::kDtypeMark;
    if (type->kind() == c10::TypeKind::LayoutType) text += trace::kLayoutMark;
    if (type->kind() == c10::TypeKind::MemoryFormatType) text += trace::kMemoryFormatMark;
  }
  return text.copy(out, room);
}

}  // namespace opscope::torch_adapter
