#include "import/kineto/texts.h"

#include <cstring>

#include "io/json.h"

namespace opscope::kineto {
namespace {

constexpr size_t kPageBytes = size_t{1} << 16U;
constexpr size_t kOverheadBytes = 32;  // Of an entry and its share of the index.

// std::hash takes as long as parsing the text did.
uint32_t hash_of(std::string_view text) {
  const auto word = [&text](size_t at) {
    uint64_t value = 0;
    std::memcpy(&value, &text[at], sizeof value);
    return value;
  };
  uint64_t hash = text.size();
  const auto mix = [&hash](uint64_t a, uint64_t b) {
    const auto product =
        static_cast<__uint128_t>(a ^ 0x9e3779b97f4a7c15U) * (b ^ hash ^ 0xd6e8feb86659fd93U);
    hash = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
  };
  if (text.size() < 8) {
    for (const char byte : text) hash = hash << 8U | static_cast<uint8_t>(byte);
    mix(0, 0);
  } else {
    size_t at = 0;
    for (; at + 16 < text.size(); at += 16) mix(word(at), word(at + 8));
    mix(word(std::min(at, text.size() - 8)), word(text.size() - 8));
  }
  return static_cast<uint32_t>(hash ^ hash >> 32U);
}

}  // namespace

TextId Texts::Cache::intern(std::string_view text, uint64_t budget_bytes) {
  if (text.empty()) return 0;
  const uint32_t hash = hash_of(text);
  Slot* const pair = &slots_[hash & (slots_.size() - 2)];
  if (pair[0].text == text) return pair[0].id;
  if (pair[1].text == text) return pair[1].id;
  const TextId id = texts_.add(text, hash, budget_bytes);
  if (id != 0) {
    pair[1] = pair[0];
    pair[0] = {text, id};
  }
  return id;
}

std::string_view Texts::operator[](TextId id) const {
  const std::scoped_lock lock(mutex_);
  return {entries_[id].data, entries_[id].size};
}

// Each text has its own padding, since a scan's wide loads must not meet another thread's writes.
const char* Texts::store(std::string_view text) {
  const size_t needed = text.size() + sizeof(simd::Bytes);
  if (pages_.empty() || page_used_ + needed > kPageBytes) {
    pages_.emplace_back(std::max(needed, kPageBytes) + json::kPadding);
    page_used_ = 0;
  }
  char* const stored = &pages_.back()[page_used_];
  text.copy(stored, text.size());
  page_used_ += needed;
  bytes_ += needed + kOverheadBytes;
  return stored;
}

void Texts::grow_index() {
  index_.assign(index_.size() * 2, 0);
  for (TextId id = 1; id < entries_.size(); ++id) {
    size_t slot = entries_[id].hash;
    while (index_[slot &= index_.size() - 1] != 0) ++slot;
    index_[slot] = id;
  }
}

// Points `text` at the kept copy.
TextId Texts::add(std::string_view& text, uint32_t hash, uint64_t budget_bytes) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() * 2 > index_.size()) grow_index();
  size_t slot = hash;
  for (; index_[slot &= index_.size() - 1] != 0; ++slot) {
    const Entry& entry = entries_[index_[slot]];
    if (entry.hash == hash && std::string_view(entry.data, entry.size) == text) {
      text = {entry.data, entry.size};
      return index_[slot];
    }
  }
  if (bytes_ > budget_bytes) return 0;
  text = {store(text), text.size()};
  entries_.push_back({text.data(), static_cast<uint32_t>(text.size()), hash});
  return index_[slot] = static_cast<TextId>(entries_.size() - 1);
}

}  // namespace opscope::kineto
