// What time or memory belongs to: a module, or one of the parts of a program outside its modules.
#pragma once

#include <compare>

#include "model/module_tree.h"

namespace opscope::analysis {

enum class RegionKind : uint8_t { kBeforeRecording, kDataLoading, kOptimizer, kOutside, kModule };

struct CodeRegion {
  RegionKind kind = RegionKind::kOutside;
  std::string root = {};  // These three are of a module.
  std::string path = {};
  std::string type = {};

  static CodeRegion of(const ModuleTree& tree, size_t node) {
    if (node == kNoNode) return {};
    return {RegionKind::kModule, tree.nodes()[node].root, tree.path(node), tree.nodes()[node].type};
  }

  auto operator<=>(const CodeRegion&) const = default;
  void serialize(auto& archive) { archive(kind, root, path, type); }
};

/// For what happens in no module.
inline RegionKind region_kind(Activity activity) {
  if (activity == Activity::kData) return RegionKind::kDataLoading;
  return activity == Activity::kOptimizer ? RegionKind::kOptimizer : RegionKind::kOutside;
}

}  // namespace opscope::analysis
