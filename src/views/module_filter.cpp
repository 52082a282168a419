#include "views/module_filter.h"

#include <stdexcept>

namespace opscope::views {

std::vector<bool> ModuleFilter::admitted(const events::Process& process) {
  std::vector<bool> admitted(process.contexts.size(), !wanted_);
  if (!wanted_) return admitted;
  const events::ModuleTree tree(process);
  for (events::ContextIndex context = 1; context < admitted.size(); ++context) {
    for (const size_t index : tree.including(context)) {
      const events::ModuleTree::Node& node = tree.nodes()[index];
      if (*wanted_ == node.path || *wanted_ == node.root + ":" + node.path ||
          (node.path.empty() && *wanted_ == node.root)) {
        admitted[context] = found_ = true;
      }
    }
  }
  return admitted;
}

void ModuleFilter::check_found() const {
  if (wanted_ && !found_) {
    throw std::invalid_argument("no module '" + *wanted_ +
                                "' ran in this recording: the modules view lists those that did");
  }
}

}  // namespace opscope::views
