// Keeps each distinct string once, and numbers them in the order they are first seen.
#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace opscope {

using StringId = uint32_t;

/// XXH3. std::hash takes as long as parsing the string from JSON does.
struct StringHash {
  size_t operator()(std::string_view text) const;
};

/// It does not own its keys.
using StringIdMap = tsl::robin_map<std::string_view, StringId, StringHash, std::equal_to<>,
                                   std::allocator<std::pair<std::string_view, StringId>>, true>;

class StringPool {
 public:
  StringPool() = default;
  StringPool(StringPool&&) = default;
  StringPool& operator=(StringPool&&) = default;

  StringId intern(std::string_view text) {
    if (last_ != nullptr && *last_ == text) return last_id_;
    return look_up(text);
  }

  [[nodiscard]] bool contains(std::string_view text) const { return ids_.contains(text); }
  /// By id. They never move.
  [[nodiscard]] const std::deque<std::string>& strings() const { return strings_; }

 private:
  StringId look_up(std::string_view text);

  std::deque<std::string> strings_;
  StringIdMap ids_;
  // Most calls repeat the one before.
  const std::string* last_ = nullptr;
  StringId last_id_ = 0;
};

}  // namespace opscope
