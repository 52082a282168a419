// A function's entries by signature, of which it keeps the most recently used.
#pragma once

#include "replay/cache_entry.h"

namespace opscope::replay {

/// Any thread may use it. No entry is destroyed under its lock: that may run the front end's code.
class TraceCache {
 public:
  using Entries = c10::SmallVector<std::shared_ptr<CacheEntry>, 2>;

  /// With a capacity of SIZE_MAX entries, their memory is limited instead.
  explicit TraceCache(size_t capacity) : capacity_(capacity) {}

  /// The newest first.
  [[nodiscard]] Entries with_key(const std::string& key) const;
  /// The newest that can be replayed and differs from a signature only in sizes, or null.
  [[nodiscard]] std::shared_ptr<CacheEntry> similar_to(const CallSignature& signature) const;
  [[nodiscard]] Entries all() const;
  [[nodiscard]] size_t size() const;

  void touch(CacheEntry& entry) { entry.last_use = ++clock_; }
  void add(const std::shared_ptr<CacheEntry>& entry);
  void remove(const std::shared_ptr<CacheEntry>& entry);
  void clear();

 private:
  void erase(const std::shared_ptr<CacheEntry>& entry);

  size_t capacity_;
  std::atomic<uint64_t> clock_ = 0;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entries> entries_;
  size_t size_ = 0;
  size_t bytes_ = 0;
  std::unordered_map<std::string, std::weak_ptr<CacheEntry>> newest_;  // By key_without_sizes.
};

}  // namespace opscope::replay
