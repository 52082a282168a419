// Keeps each distinct string of a file once, for all the threads that parse it.
#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "model/string_pool.h"

namespace opscope::kineto {

/// Zero is the empty string. Which string gets which other id depends on the threads' timing.
class SharedStringPool {
 public:
  /// For one thread. It takes the lock only for a string that it has not met lately.
  class ThreadCache {
   public:
    explicit ThreadCache(SharedStringPool& shared) : shared_(shared) {}
    /// Gives zero for a new string once all of them take more than `budget_bytes`.
    StringId intern(std::string_view text, uint64_t budget_bytes = UINT64_MAX);

   private:
    SharedStringPool& shared_;
    StringIdMap recent_;
  };

  SharedStringPool() { pool_.intern(""); }

  /// It stays valid.
  [[nodiscard]] const std::string& operator[](StringId id) const;

 private:
  mutable std::mutex mutex_;
  StringPool pool_;
  uint64_t bytes_ = 0;
};

}  // namespace opscope::kineto
