// What generated kernels came from, by name.
#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "model/module_tree.h"

namespace opscope::analysis {

struct OriginNames {
  std::set<std::string> operators;
  std::set<std::string> modules;
  std::set<std::string> sources;

  void add(const KernelOrigin& origin, const ModuleTree& tree) {
    operators.insert(origin.operators.begin(), origin.operators.end());
    sources.insert(origin.sources.begin(), origin.sources.end());
    for (const KernelOrigin::Share& share : origin.shares) {
      if (share.context != kOutside) modules.insert(tree.label(tree.node_of(share.context)));
    }
  }

  OriginNames& operator+=(const OriginNames& other) {
    operators.insert(other.operators.begin(), other.operators.end());
    modules.insert(other.modules.begin(), other.modules.end());
    sources.insert(other.sources.begin(), other.sources.end());
    return *this;
  }
  void serialize(auto& archive) { archive(operators, modules, sources); }
};

/// A sum over the events of one generated kernel at one call site.
template <class Sum>
struct SumWithOrigin {
  KernelOrigin origin;
  Sum sum = {};

  /// The sum, for an event that has an origin.
  Sum& of(const Event& event) {
    if (origin.shares.empty()) origin = *event.origin();
    return sum;
  }
};

inline bool has_wanted_share(const KernelOrigin& origin, const std::vector<bool>& is_wanted) {
  return std::ranges::any_of(origin.shares, [&](auto& share) { return is_wanted[share.context]; });
}

/// The part of a kernel's time that lies in the wanted contexts.
inline int64_t wanted_part(const KernelOrigin& origin, int64_t ns,
                           const std::vector<bool>& is_wanted) {
  int64_t part_ns = 0;
  origin.split(ns, [&](ContextIndex context, int64_t own_ns) {
    if (is_wanted[context]) part_ns += own_ns;
  });
  return part_ns;
}

}  // namespace opscope::analysis
