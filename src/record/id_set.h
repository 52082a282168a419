// A set of the small numbers that names and modules have.
#pragma once

#include <cstddef>
#include <vector>

namespace opscope::record {

template <class Id>
class IdSet {
 public:
  [[nodiscard]] bool contains(Id id) const {
    return static_cast<size_t>(id) < bits_.size() && bits_[static_cast<size_t>(id)];
  }

  /// False if it was there already.
  bool insert(Id id) {
    if (contains(id)) return false;
    const auto index = static_cast<size_t>(id);
    if (index >= bits_.size()) bits_.resize(index + 1);
    bits_[index] = true;
    return true;
  }

 private:
  std::vector<bool> bits_;
};

}  // namespace opscope::record
