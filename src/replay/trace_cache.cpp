#include "replay/trace_cache.h"

namespace opscope::replay {
namespace {

constexpr size_t kMostBytes = size_t{256} << 20U;

size_t bytes_of(const CacheEntry& entry) {
  constexpr size_t kLeastBytes = size_t{16} << 10U;
  return kLeastBytes + 3 * entry.key.size() + entry.bytes;
}

}  // namespace

TraceCache::Entries TraceCache::with_key(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Entries() : found->second;
}

TraceCache::Entries TraceCache::all() const {
  const std::lock_guard lock(mutex_);
  Entries all;
  for (const auto& [key, variants] : entries_) all.append(variants);
  return all;
}

size_t TraceCache::size() const {
  const std::lock_guard lock(mutex_);
  return size_;
}

std::shared_ptr<CacheEntry> TraceCache::similar_to(const CallSignature& signature) const {
  const std::lock_guard lock(mutex_);
  const auto found = newest_.find(std::string(signature.key_without_sizes()));
  return found == newest_.end() ? nullptr : found->second.lock();
}

void TraceCache::add(const std::shared_ptr<CacheEntry>& entry) {
  touch(*entry);
  Entries dropped;
  const std::lock_guard lock(mutex_);
  Entries& variants = entries_[entry->key];
  variants.insert(variants.begin(), entry);
  if (!entry->fallback) newest_[entry->key_without_sizes] = entry;
  ++size_;
  bytes_ += bytes_of(*entry);
  while (capacity_ != SIZE_MAX ? size_ > capacity_ : size_ > 1 && bytes_ > kMostBytes) {
    std::shared_ptr<CacheEntry>& oldest = dropped.emplace_back(entry);
    for (const auto& [key, others] : entries_) {
      for (const auto& other : others) {
        if (other->last_use < oldest->last_use) oldest = other;
      }
    }
    erase(oldest);
    if (oldest == entry) break;
  }
}

void TraceCache::remove(const std::shared_ptr<CacheEntry>& entry) {
  const std::lock_guard lock(mutex_);
  erase(entry);
}

void TraceCache::erase(const std::shared_ptr<CacheEntry>& entry) {
  const auto found = entries_.find(entry->key);
  if (found == entries_.end()) return;
  Entries& variants = found->second;
  auto* place = std::find(variants.begin(), variants.end(), entry);
  if (place == variants.end()) return;
  variants.erase(place);
  --size_;
  bytes_ -= bytes_of(*entry);
  const auto newest = newest_.find(entry->key_without_sizes);
  if (newest != newest_.end() && newest->second.lock() == entry) newest_.erase(newest);
  if (variants.empty()) entries_.erase(found);
}

void TraceCache::clear() {
  for (const auto& entry : all()) remove(entry);
}

}  // namespace opscope::replay
