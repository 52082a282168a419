// Detects accidental damage to headers and chunks. Not a defence against forgery.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace opscope::format {

/// Every round is a bijection of the state, so damage within one 8-byte word always shows.
inline uint64_t checksum(const void* data, size_t size) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const auto* bytes = static_cast<const uint8_t*>(data);
  uint64_t state = size + 1;
  uint64_t word = 0;
  for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
    std::memcpy(&word, bytes, sizeof word);
    state = std::rotl((state ^ word) * kOdd, 29);
  }
  word = 0;
  std::memcpy(&word, bytes, size);
  return std::rotl((state ^ word) * kOdd, 29);
}

/// The checksum of a header's members that come before its own `checksum`.
template <class Header>
uint64_t header_checksum(const Header& header) {
  return checksum(&header, offsetof(Header, checksum));
}

}  // namespace opscope::format
