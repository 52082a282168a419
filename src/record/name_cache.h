// One thread's lock-free view of the interned names.
#pragma once

#include <array>
#include <cstring>
#include <string_view>

#include "record/session.h"

namespace opscope::record {

struct InternedName {
  const char* text = nullptr;  // Valid for as long as the Definitions that made it.
  uint32_t size = 0;
  NameId id = {};
};

/// Looks names up by their text, never by their address: backward nodes and scopes build theirs
/// in temporary strings, and even an operator's is freed when its library is unloaded.
class NameCache {
 public:
  template <class Intern>
  [[gnu::always_inline]] NameId find(std::string_view name, Intern intern) {
    const size_t home = hash(name);
    for (size_t probe = 0; probe < kProbes; ++probe) {
      InternedName& slot = slots_[(home + probe) % kSlots];
      if (slot.text == nullptr) return (slot = intern(name)).id;
      if (std::string_view(slot.text, slot.size) == name) return slot.id;
    }
    return (slots_[(home + evictions_++ % kProbes) % kSlots] = intern(name)).id;
  }

  void clear() { slots_ = {}; }

 private:
  static constexpr unsigned kSlotBits = 11;
  static constexpr size_t kSlots = size_t{1} << kSlotBits;
  static constexpr size_t kProbes = 8;

  // Names share prefixes ("aten::") and suffixes ("Backward0"), so this samples the last 16 bytes.
  static size_t hash(std::string_view name) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    uint64_t last = 0;
    uint64_t before = 0;
    if (name.size() >= sizeof last) {
      const size_t last_at = name.size() - sizeof last;
      std::memcpy(&last, name.data() + last_at, sizeof last);
      std::memcpy(&before, name.data() + last_at - std::min(last_at, sizeof before), sizeof before);
    } else {
      for (const char letter : name) last = last << 8U | static_cast<uint8_t>(letter);
    }
    return ((last + name.size() + std::rotl(before * kOdd, 32)) * kOdd) >> (64 - kSlotBits);
  }

  std::array<InternedName, kSlots> slots_ = {};
  size_t evictions_ = 0;
};

}  // namespace opscope::record
