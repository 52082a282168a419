// A float tanh that is several times as fast as torch's, and within 2 units in the last place of
// it.
#pragma once

#include <ATen/cpu/vec/vec.h>

namespace opscope::replay {

inline at::vec::Vectorized<float> fast_tanh(const at::vec::Vectorized<float>& x) {
  namespace vec = at::vec;
  using V = vec::Vectorized<float>;
  const V one(1);
  const V sign = x & V(-0.0F);
  const V size = vec::clamp_max(x.abs(), V(10));  // From there on the result is 1. NaN stays.

  // tanh = m / (m + 2) with m = exp(2 size) - 1 = 2^n exp(r) - 1, where r is at most ln(2) / 2.
  const V twice = size + size;
  const V n = (twice * V(1.44269504F)).round();
  const V r = vec::fmadd(n, V(2.12194440e-4F), vec::fmadd(n, V(-0.693359375F), twice));
  V series(1.0F / 5040);
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2}) {
    series = vec::fmadd(series, r, V(term));
  }
  const V power =
      vec::cast<float>(vec::convert_to_int_of_same_size(vec::fmadd(n, V(1 << 23), V(127 << 23))));
  const V m = vec::fmadd(vec::fmadd(series, r * r, r), power, power - one);
  // Near 1, the second form keeps the last bit right.
  const V is_large = size > one;
  const V ratio = V::blendv(m, V(2), is_large) / (m + V(2));
  return V::blendv(ratio, one - ratio, is_large) | sign;
}

}  // namespace opscope::replay
