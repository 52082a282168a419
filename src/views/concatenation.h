// Numbers the steps of several processes or devices one after another, for a LazyList.
#pragma once

#include <algorithm>
#include <vector>

namespace opscope::views {

template <class Part>
class Concatenation {
 public:
  void add(const Part& part, size_t size) {
    parts_.emplace_back(size_, &part);
    size_ += size;
  }

  [[nodiscard]] size_t size() const { return size_; }

  /// The part that holds an item, and the item's index in it.
  [[nodiscard]] std::pair<const Part&, size_t> find(size_t index) const {
    const auto& [start, part] =
        *--std::ranges::upper_bound(parts_, index, {}, [](auto& it) { return it.first; });
    return {*part, index - start};
  }

 private:
  std::vector<std::pair<size_t, const Part*>> parts_;
  size_t size_ = 0;
};

}  // namespace opscope::views
