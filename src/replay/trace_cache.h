// A function's entries by signature, of which it keeps the most recently used.
#pragma once

#include <unordered_set>

#include "replay/cache_entry.h"

namespace opscope::replay {

/// Any thread may use it. No entry is destroyed under its lock: that may run the front end's code.
class TraceCache {
 public:
  using Entries = c10::SmallVector<std::shared_ptr<CacheEntry>, 2>;

  explicit TraceCache(size_t capacity) : capacity_(capacity) {}

  /// The newest first.
  [[nodiscard]] Entries with_key(const std::string& key) const;
  [[nodiscard]] Entries all() const;
  [[nodiscard]] size_t size() const;

  void touch(CacheEntry& entry) { entry.last_use = ++clock_; }
  void add(const std::shared_ptr<CacheEntry>& entry);
  void remove(const std::shared_ptr<CacheEntry>& entry);
  void clear();

  /// Whether a new signature is worth tracing. When entries keep being dropped without a replay,
  /// one is only if it comes a second time.
  bool should_trace(const std::string& key);

 private:
  void erase(const std::shared_ptr<CacheEntry>& entry);

  size_t capacity_;
  std::atomic<uint64_t> clock_ = 0;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entries> entries_;
  size_t size_ = 0;
  size_t unused_evictions_ = 0;  // Entries dropped unused, in a row.
  std::unordered_set<size_t> rejected_keys_;
};

}  // namespace opscope::replay
