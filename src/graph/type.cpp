#include "graph/type.h"

#include <algorithm>

namespace opscope::graph {

bool Type::is_complete() const {
  return is_tensor() && !dtype.empty() && !device.empty() && sizes &&
         std::ranges::count(*sizes, kUnknown) == 0 && std::ranges::count(strides, kUnknown) == 0;
}

const Dimensions& Type::shape() const {
  static const Dimensions none;
  return sizes ? *sizes : none;
}

int64_t Type::element_count() const {
  int64_t count = 1;
  for (const int64_t size : shape()) {
    if (__builtin_mul_overflow(count, size, &count)) return INT64_MAX;
  }
  return count;
}

Type merge(const Type& a, const Type& b) {
  if (a.kind != b.kind) return {TypeKind::kAny};
  Type merged = a;
  if (a.dtype != b.dtype) merged.dtype.clear();
  if (a.device != b.device) merged.device.clear();
  if (a.requires_grad != b.requires_grad) merged.requires_grad.reset();
  if (!merged.sizes || !b.sizes || merged.sizes->size() != b.sizes->size()) {
    merged.sizes.reset();
    merged.strides.clear();
    return merged;
  }
  for (size_t i = 0; i < merged.sizes->size(); ++i) {
    if ((*merged.sizes)[i] != (*b.sizes)[i]) (*merged.sizes)[i] = kUnknown;
    if (a.strides[i] != b.strides[i]) merged.strides[i] = kUnknown;
  }
  return merged;
}

Dimensions contiguous_strides(const Dimensions& sizes) {
  Dimensions strides(sizes.size());
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[i] = stride;
    if (stride == kUnknown || sizes[i] == kUnknown ||
        __builtin_mul_overflow(stride, std::max<int64_t>(sizes[i], 1), &stride)) {
      stride = kUnknown;
    }
  }
  return strides;
}

}  // namespace opscope::graph
