// Restricts a view to what ran inside one module, forward or backward.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/module_tree.h"

namespace opscope::views {

class ModuleFilter {
 public:
  /// `wanted` is a path, a root's name, or "root:path". Without one, everything is admitted.
  explicit ModuleFilter(std::optional<std::string> wanted) : wanted_(std::move(wanted)) {}

  [[nodiscard]] bool is_set() const { return wanted_.has_value(); }

  /// By context. Sets `has_module` if the process ran the module.
  std::vector<bool> admitted(const Process& process, bool& has_module) const;

  /// Throws std::invalid_argument if no part `has_module`.
  template <class Parts>
  void check_found(const Parts& parts) const {
    for (const auto& part : parts) {
      if (part.has_module) return;
    }
    if (!wanted_) return;
    throw std::invalid_argument("no module '" + *wanted_ +
                                "' ran in this recording: the modules view lists those that did");
  }

 private:
  std::optional<std::string> wanted_;
};

}  // namespace opscope::views
