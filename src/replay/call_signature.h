// What a call must have in common with a trace to replay it.
#pragma once

#include "replay/values.h"

namespace opscope::replay {

class CallSignature {
 public:
  /// For the structure of the arguments, and the values that are not tensors.
  void add_bytes(std::string_view bytes) { key_ += bytes; }
  template <class T>
  void add(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    key_.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(*-sizeof-expression)
  }
  /// For a plain tensor.
  void add_tensor(const at::Tensor& tensor);
  /// Adds this thread's modes, and the tensors' sizes and strides. Nothing may be added afterwards.
  void finish();

  [[nodiscard]] const std::string& key() const { return key_; }
  /// The part of the key that is the same for calls that differ only in sizes and strides.
  [[nodiscard]] std::string_view key_without_sizes() const {
    return {key_.data(), length_without_sizes_};
  }
  /// Each only once.
  [[nodiscard]] const Tensors& tensors() const { return tensors_; }

 private:
  std::string key_;
  size_t length_without_sizes_ = 0;
  Tensors tensors_;
};

/// Names a mode of this thread's under which only eager is right, or is null.
const char* untraceable_mode();

}  // namespace opscope::replay
