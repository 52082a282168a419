// One thread's lock-free view of the interned names. Between two events torch runs enough code to
// empty the L1 cache, so what counts here is cache lines: a hit touches one, and never the text.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "record/engine.h"
#include "record/session.h"

namespace opscope::record {

/// Maps a name's 64-bit fingerprint to its id. Two names are confused only if 56 bits of their
/// fingerprints agree while both are cached: less than once in 10^13 new names.
class NameCache {
 public:
  static constexpr unsigned kIdBits = 18;

  /// For a name that keeps its address, as an operator's schema does.
  static uint64_t fingerprint(const void* address) {
    return mix(reinterpret_cast<uintptr_t>(address));
  }

  /// For backward nodes and scopes, which build their names in temporary strings.
  static uint64_t fingerprint(std::string_view text) {
    // Most have 8 to 32 letters. Four words that may overlap cover those with no loop to
    // mispredict.
    if (text.size() < kWord || text.size() > 4 * kWord) [[unlikely]] {
      return fingerprint_any_length(text);
    }
    const size_t last = text.size() - kWord;
    const size_t inset = std::min(last / 2, kWord);
    uint64_t state = mix(mix(text.size() + 1) ^ word_at(text, 0));
    state = mix(state ^ word_at(text, inset));
    state = mix(state ^ word_at(text, last - inset));
    return mix(mix(state ^ word_at(text, last)));
  }

  template <class Intern>
  [[gnu::always_inline]] NameId find(uint64_t fingerprint, Intern intern) {
    const uint64_t slot = slots_[fingerprint % kSlots];
    if (holds(slot, fingerprint)) [[likely]] {
      return id_in(slot);
    }
    return search(fingerprint, intern);
  }

  void clear() { slots_ = {}; }

 private:
  static constexpr size_t kSlots = 1024;
  static constexpr size_t kProbes = 16;
  static constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;
  static constexpr size_t kWord = sizeof(uint64_t);

  static uint64_t word_at(std::string_view text, size_t at) {
    uint64_t word = 0;
    std::memcpy(&word, text.data() + at, kWord);
    return word;
  }

  [[gnu::noinline]] static uint64_t fingerprint_any_length(std::string_view text) {
    uint64_t state = mix(text.size() + 1);
    if (text.size() < kWord) {
      uint64_t word = 0;
      for (const char letter : text) word = word << 8U | static_cast<uint8_t>(letter);
      return mix(mix(state ^ word));
    }
    const size_t last = text.size() - kWord;
    for (size_t at = 0; at < last; at += kWord) state = mix(state ^ word_at(text, at));
    return mix(mix(state ^ word_at(text, last)));
  }

  static bool holds(uint64_t slot, uint64_t fingerprint) { return (slot ^ fingerprint) <= kIdMask; }
  static NameId id_in(uint64_t slot) { return static_cast<NameId>(slot & kIdMask); }

  template <class Intern>
  [[gnu::noinline]] NameId search(uint64_t fingerprint, Intern intern) {
    size_t probe = 0;
    for (; probe < kProbes; ++probe) {
      const uint64_t slot = slots_[(fingerprint + probe) % kSlots];
      if (slot == 0) break;
      if (holds(slot, fingerprint)) return id_in(slot);
    }
    const NameId id = intern();
    slots_[(fingerprint + probe % kProbes) % kSlots] =
        (fingerprint & ~kIdMask) | static_cast<uint64_t>(id);
    return id;
  }

  std::array<uint64_t, kSlots> slots_ = {};
};

}  // namespace opscope::record
