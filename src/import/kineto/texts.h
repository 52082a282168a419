// Keeps each distinct text of a file once, for all the threads that parse it.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string_view>
#include <vector>

namespace opscope::kineto {

/// Zero is the empty text. Which text gets which of the others depends on the threads' timing.
using TextId = uint32_t;

class Texts {
  struct Entry {
    const char* data = nullptr;
    uint32_t size = 0;
    uint32_t hash = 0;
  };

 public:
  /// One thread's way in, which takes the lock only for a text it has not met lately.
  class Cache {
   public:
    explicit Cache(Texts& texts) : texts_(texts) {}
    /// Gives zero for a new text once all of them take more than `budget_bytes`.
    TextId intern(std::string_view text, uint64_t budget_bytes = UINT64_MAX);

   private:
    struct Slot {
      std::string_view text;
      TextId id = 0;
    };

    Texts& texts_;
    std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << 12U);
  };

  /// It stays valid, and has JSON's padding.
  [[nodiscard]] std::string_view operator[](TextId id) const;

 private:
  TextId add(std::string_view& text, uint32_t hash, uint64_t budget_bytes);
  const char* store(std::string_view text);
  void grow_index();

  mutable std::mutex mutex_;
  std::deque<Entry> entries_ = {{}};
  std::vector<TextId> index_ = std::vector<TextId>(size_t{1} << 10U);  // Open-addressed.
  std::vector<std::vector<char>> pages_;
  size_t page_used_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace opscope::kineto
