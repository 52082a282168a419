// Encodes what an operator received, as format/format.h lays it out. Runs none of the user's code.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <bit>
#include <string_view>

#include "format/format.h"
#include "record/engine.h"

namespace opscope::torch_adapter {

/// Stops at the end of its room, and the reader leaves out a value that was cut.
class ArgumentBytesSink {
 public:
  explicit ArgumentBytesSink(char* out) : start_(out), at_(out) {}

  [[nodiscard]] size_t size() const { return static_cast<size_t>(at_ - start_); }

  void put(uint64_t value) {
    if (size() + format::kMaxVarintBytes > format::kMaxArgumentBytes) return;
    for (; value > 0x7f; value >>= 7U) *at_++ = static_cast<char>(value | 0x80U);
    *at_++ = static_cast<char>(value);
  }

  void put_text(std::string_view text) {
    at_ += text.copy(at_, format::kMaxArgumentBytes - size());
  }

 private:
  char* start_;
  char* at_;
};

/// Tells whether a call's arguments were seen before, for much less than encoding them.
struct FingerprintSink {
  uint64_t state = 0x243f6a8885a308d3U;  // Far from any value, since mix() keeps zero as it is.

  void put(uint64_t value) { state = record::mix(state ^ value); }

  void put_text(std::string_view text) {
    for (const char letter : text) put(static_cast<uint8_t>(letter));
  }
};

template <class Sink>
class ArgumentWriter {
 public:
  explicit ArgumentWriter(Sink sink = {}) : sink_(sink) {}

  [[nodiscard]] const Sink& sink() const { return sink_; }

  [[gnu::always_inline]] void add(const c10::TensorImpl& tensor) {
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

  [[gnu::always_inline]] void add(const c10::IValue& value, int depth = 0) {
    if (value.isTensor()) {
      add(*value.unsafeToTensorImpl());
    } else if (value.isInt()) {
      add_integer(value.toInt());
    } else if (value.isList() && depth < kDeepest) {
      add_list(value.toListRef(), depth);
    } else if (value.isNone()) {
      put(Tag::kNone);
    } else if (value.isBool()) {
      put(value.toBool() ? Tag::kTrue : Tag::kFalse);
    } else {
      add_rare(value, depth);
    }
  }

 private:
  using Tag = format::ValueTag;

  static constexpr int64_t kUnknownSize = -1;
  static constexpr size_t kLongestList = 16;
  static constexpr size_t kLongestText = 120;
  static constexpr int kDeepest = 3;

  template <class Number>
  void put(Number number) {
    sink_.put(static_cast<uint64_t>(number));
  }

  void add_integer(int64_t number) {
    put(Tag::kInteger);
    put(static_cast<uint64_t>(number) << 1U ^ static_cast<uint64_t>(number >> 63U));
  }

  [[gnu::always_inline]] void add_list(c10::ArrayRef<c10::IValue> items, int depth) {
    const size_t stored = std::min(items.size(), kLongestList);
    put(Tag::kList);
    put(items.size());
    put(stored);
    for (const c10::IValue& item : items.slice(0, stored)) {
      item.isInt() ? add_integer(item.toInt()) : add_nested(item, depth + 1);
    }
  }

  [[gnu::noinline]] void add_nested(const c10::IValue& value, int depth) { add(value, depth); }

  void add_text(Tag tag, std::string_view text) {
    const std::string_view more = text.size() > kLongestText ? "..." : "";
    text = text.substr(0, kLongestText);
    put(tag);
    put(text.size() + more.size());
    sink_.put_text(text);
    sink_.put_text(more);
  }

  [[gnu::noinline]] void add_rare(const c10::IValue& value, int depth) {
    if (value.isDouble()) {
      put(Tag::kReal);
      put(__builtin_bswap64(std::bit_cast<uint64_t>(value.toDouble())));
    } else if (value.isDevice() && value.toDevice() == c10::Device(c10::kCPU)) {
      add_text(Tag::kWord, "cpu");  // torch builds the name anew each time.
    } else if (value.isDevice()) {
      add_text(Tag::kWord, value.toDevice().str());
    } else if (value.isString()) {
      add_text(Tag::kText, value.toStringRef());
    } else if (value.isTuple() && depth < kDeepest) {
      add_list(value.toTupleRef().elements().asArrayRef(), depth);
    } else if (value.isComplexDouble()) {
      add_text(Tag::kWord, c10::str(value.toComplexDouble()));
    } else {
      add_text(Tag::kWord, "<" + value.tagKind() + ">");
    }
  }

  Sink sink_;
};

inline size_t write_parameters(const void* schema, char* out, size_t capacity) {
  std::string text;
  for (const c10::Argument& argument :
       static_cast<const c10::FunctionSchema*>(schema)->arguments()) {
    c10::TypePtr type = argument.real_type();
    if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
    text += (text.empty() ? "" : ",") + argument.name();
    if (type->kind() == c10::TypeKind::ScalarTypeType) text += format::kDtypeMark;
    if (type->kind() == c10::TypeKind::LayoutType) text += format::kLayoutMark;
    if (type->kind() == c10::TypeKind::MemoryFormatType) text += format::kMemoryFormatMark;
  }
  return text.copy(out, capacity);
}

}  // namespace opscope::torch_adapter
