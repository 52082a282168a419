// Sixteen bytes at a time. The compiler's vector types give SSE2 or NEON, which every machine of
// its kind has.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace opscope::simd {

using Bytes = signed char __attribute__((vector_size(16)));

inline Bytes load(const char* at) {
  Bytes bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

/// One bit for each byte of a comparison's result.
inline uint32_t bits(Bytes matches) {
#ifdef __SSE2__
  return static_cast<uint32_t>(_mm_movemask_epi8(reinterpret_cast<__m128i>(matches)));
#else
  uint64_t halves[2];
  std::memcpy(halves, &matches, sizeof halves);
  const auto gather = [](uint64_t half) {
    return static_cast<uint32_t>((half & 0x8080808080808080U) * 0x0002040810204081U >> 56U);
  };
  return gather(halves[0]) | gather(halves[1]) << 8U;
#endif
}

inline uint64_t count_lines(std::string_view text) {
  constexpr size_t kRound = 127 * sizeof(Bytes);  // So that no lane overflows.
  uint64_t lines = 0;
  for (; text.size() >= kRound; text.remove_prefix(kRound)) {
    Bytes counts = {};
#pragma GCC unroll 8
    for (size_t at = 0; at < kRound; at += sizeof(Bytes)) counts -= load(&text[at]) == '\n';
    for (size_t lane = 0; lane < sizeof(Bytes); ++lane) lines += static_cast<uint8_t>(counts[lane]);
  }
  for (const char byte : text) lines += byte == '\n' ? 1 : 0;
  return lines;
}

}  // namespace opscope::simd
