// Turns a file's ids, which may have gaps, into indices, which keep their order and have none.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace opscope::native {

class IdIndex {
 public:
  /// Call in ascending order. The first gets index 1.
  void add(uint64_t id) {
    ids_.push_back(id);
    if (id == ids_.size()) gapless_ = id;
  }

  /// Zero for an id that was not added.
  [[nodiscard]] uint32_t find(uint64_t id) const {
    if (id <= gapless_) [[likely]] {
      return static_cast<uint32_t>(id);
    }
    const auto found = std::lower_bound(ids_.begin(), ids_.end(), id);
    return found != ids_.end() && *found == id ? static_cast<uint32_t>(found - ids_.begin() + 1)
                                               : 0;
  }

 private:
  uint64_t gapless_ = 0;
  std::vector<uint64_t> ids_;
};

}  // namespace opscope::native
