#include "replay/trace_cache.h"

namespace opscope::replay {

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

void TraceCache::add(const std::shared_ptr<CacheEntry>& entry) {
  touch(*entry);
  std::shared_ptr<CacheEntry> oldest = entry;
  const std::lock_guard lock(mutex_);
  Entries& variants = entries_[entry->key];
  variants.insert(variants.begin(), entry);
  if (++size_ <= capacity_) return;
  for (const auto& [key, others] : entries_) {
    for (const auto& other : others) {
      if (other->last_use < oldest->last_use) oldest = other;
    }
  }
  unused_evictions_ = oldest->uses == 0 ? unused_evictions_ + 1 : 0;
  erase(oldest);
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
  if (variants.empty()) entries_.erase(found);
}

void TraceCache::clear() {
  for (const auto& entry : all()) remove(entry);
}

bool TraceCache::should_trace(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (unused_evictions_ < std::max<size_t>(capacity_, 16)) return true;
  if (rejected_keys_.size() > capacity_) rejected_keys_.clear();
  return !rejected_keys_.insert(std::hash<std::string>()(key)).second;
}

}  // namespace opscope::replay
