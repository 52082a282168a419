#include "model/string_pool.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace opscope {

size_t StringHash::operator()(std::string_view text) const {
  return XXH3_64bits(text.data(), text.size());
}

StringId StringPool::look_up(std::string_view text) {
  auto found = ids_.find(text);
  if (found == ids_.end()) {
    const auto id = static_cast<StringId>(strings_.size());
    found = ids_.emplace(strings_.emplace_back(text), id).first;
  }
  last_id_ = found->second;
  last_ = &strings_[last_id_];
  return last_id_;
}

}  // namespace opscope
