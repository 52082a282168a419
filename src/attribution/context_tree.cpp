#include "attribution/context_tree.h"

namespace opscope::attribution {

ContextTree::ContextTree(std::span<const Context> known) {
  std::vector<ContextIndex> own = {kOutside};  // Fewer, where modules recurse.
  for (size_t i = 1; i < known.size(); ++i) {
    own.push_back(enter(own[known[i].caller], known[i].module, known[i].method));
  }
}

ContextIndex ContextTree::enter(ContextIndex caller, ModuleIndex module, NameIndex method) {
  const auto [found, is_new] = callees_.try_emplace({caller, module, method});
  if (!is_new) return found->second;
  for (ContextIndex above = caller; above != kOutside; above = caller_of(above)) {
    if (contexts_[above].module == module && contexts_[above].method == method)
      return found->second = above;
  }
  found->second = static_cast<ContextIndex>(contexts_.size());
  contexts_.push_back({caller, module, method});
  if (method == 0) first_contexts_.try_emplace(module, found->second);
  return found->second;
}

ContextIndex ContextTree::reenter(ContextIndex trigger, ModuleIndex module) {
  for (ContextIndex above = trigger;; above = caller_of(above)) {
    const auto found = callees_.find({above, module, 0});
    if (found != callees_.end()) return found->second;
    if (above == kOutside) break;
  }
  const auto first = first_contexts_.find(module);
  return first != first_contexts_.end() ? first->second : enter(trigger, module);
}

}  // namespace opscope::attribution
