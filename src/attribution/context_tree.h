// Builds a process's tree of calling contexts.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "model/process.h"

namespace opscope::attribution {

class ContextTree {
 public:
  /// It starts with the `known` ones, if there are any, of which the first stands for "outside".
  explicit ContextTree(std::span<const Context> known);

  [[nodiscard]] std::span<const Context> all() const { return contexts_; }

  /// The context of `module` when `caller` calls it. Recursion returns to the outer call's.
  ContextIndex enter(ContextIndex caller, ModuleIndex module, NameIndex method = 0);

  /// The context that `module` had in forward, now that a backward node of `trigger` reruns it.
  /// Checkpointing reruns a whole region from whichever of its nodes first needs a saved tensor.
  ContextIndex reenter(ContextIndex trigger, ModuleIndex module);

  [[nodiscard]] ContextIndex caller_of(ContextIndex context) const {
    return contexts_[context].caller;
  }

 private:
  std::vector<Context> contexts_ = {{}};
  std::map<std::tuple<ContextIndex, ModuleIndex, NameIndex>, ContextIndex> callees_;
  std::unordered_map<ModuleIndex, ContextIndex> first_contexts_;
};

}  // namespace opscope::attribution
