#include "replay/cache.h"

namespace opscope::replay {

Cache::Entries Cache::with_key(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Entries() : found->second;
}

Cache::Entries Cache::all() const {
  const std::lock_guard lock(mutex_);
  Entries all;
  for (const auto& [key, variants] : entries_) all.append(variants);
  return all;
}

size_t Cache::size() const {
  const std::lock_guard lock(mutex_);
  return size_;
}

void Cache::add(const std::shared_ptr<Entry>& entry) {
  touch(*entry);
  std::shared_ptr<Entry> oldest = entry;
  const std::lock_guard lock(mutex_);
  Entries& variants = entries_[entry->key];
  variants.insert(variants.begin(), entry);
  if (++size_ <= capacity_) return;
  for (const auto& [key, others] : entries_) {
    for (const auto& other : others) {
      if (other->last_use < oldest->last_use) oldest = other;
    }
  }
  wasted_ = oldest->uses == 0 ? wasted_ + 1 : 0;
  erase(oldest);
}

void Cache::remove(const std::shared_ptr<Entry>& entry) {
  const std::lock_guard lock(mutex_);
  erase(entry);
}

void Cache::erase(const std::shared_ptr<Entry>& entry) {
  const auto found = entries_.find(entry->key);
  if (found == entries_.end()) return;
  Entries& variants = found->second;
  auto* place = std::find(variants.begin(), variants.end(), entry);
  if (place == variants.end()) return;
  variants.erase(place);
  --size_;
  if (variants.empty()) entries_.erase(found);
}

void Cache::clear() {
  for (const auto& entry : all()) remove(entry);
}

bool Cache::admits(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (wasted_ < std::max<size_t>(capacity_, 16)) return true;
  if (turned_away_.size() > capacity_) turned_away_.clear();
  return !turned_away_.insert(std::hash<std::string>()(key)).second;
}

}  // namespace opscope::replay
