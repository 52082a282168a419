#include "import/kineto/shared_string_pool.h"

namespace opscope::kineto {
namespace {

constexpr size_t kMostCachedStrings = 4096;
constexpr size_t kOverheadBytes = 48;  // Counted against the budget for each string.

}  // namespace

StringId SharedStringPool::ThreadCache::intern(std::string_view text, uint64_t budget_bytes) {
  if (const auto found = recent_.find(text); found != recent_.end()) return found->second;
  if (recent_.size() == kMostCachedStrings) recent_.clear();
  const std::scoped_lock lock(shared_.mutex_);
  StringPool& pool = shared_.pool_;
  if (shared_.bytes_ > budget_bytes && !pool.contains(text)) return 0;
  const size_t known = pool.strings().size();
  const StringId id = pool.intern(text);
  if (id == known) shared_.bytes_ += text.size() + kOverheadBytes;
  recent_.emplace(pool.strings()[id], id);
  return id;
}

const std::string& SharedStringPool::operator[](StringId id) const {
  const std::scoped_lock lock(mutex_);
  return pool_.strings()[id];
}

}  // namespace opscope::kineto
