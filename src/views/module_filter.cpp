#include "views/module_filter.h"

namespace opscope::views {

std::vector<bool> ModuleFilter::admitted(const Process& process, bool& has_module) const {
  std::vector<bool> admitted(process.contexts.size(), !wanted_);
  if (!wanted_) return admitted;
  const ModuleTree tree(process);
  for (ContextIndex context = 1; context < admitted.size(); ++context) {
    for (const size_t index : tree.including(context)) {
      const ModuleTree::Node& node = tree.nodes()[index];
      if (*wanted_ == node.path || *wanted_ == node.root + ":" + node.path ||
          (node.path.empty() && *wanted_ == node.root)) {
        admitted[context] = has_module = true;
      }
    }
  }
  return admitted;
}

}  // namespace opscope::views
