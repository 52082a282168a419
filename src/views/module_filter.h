// Restricts a view to what ran inside one module, forward or backward.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "events/module_tree.h"

namespace opscope::views {

class ModuleFilter {
 public:
  /// `wanted` is a path, a root's name, or "root:path". Without one, everything is admitted.
  explicit ModuleFilter(std::optional<std::string> wanted) : wanted_(std::move(wanted)) {}

  [[nodiscard]] bool is_set() const { return wanted_.has_value(); }

  /// By context.
  std::vector<bool> admitted(const events::Process& process);

  /// Throws std::invalid_argument if no process had the module.
  void check_found() const;

 private:
  std::optional<std::string> wanted_;
  bool found_ = false;
};

}  // namespace opscope::views
