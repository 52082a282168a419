// Gives the layers and call sites of regions their contexts.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "attribution/context_tree.h"

namespace opscope::attribution {

/// A call site of a PlacedRegion.
struct PlacedSite {
  ContextIndex context = kOutside;  // Of its heaviest share.
  NameIndex kernel = 0;
  NameIndex source = 0;
  std::vector<uint32_t> layers;  // Those around that share, outermost first.
  /// With an origin, if it is a generated kernel or has several shares.
  std::shared_ptr<const Signature> signature;
};

/// A region as one context calls it.
struct PlacedRegion {
  const Region* region = nullptr;
  std::vector<ContextIndex> contexts;  // By layer.
  ContextIndex owner = kOutside;       // The caller, or else the first module that it calls.
  ContextIndex wrappers = kOutside;
  NameIndex graph_break = 0;  // The one without which it would be part of an earlier graph.
  std::unordered_map<uint32_t, PlacedSite> sites;

  [[nodiscard]] ContextIndex context_of_parameter(uint64_t address) const {
    const auto found = region->parameters.find(address);
    return found != region->parameters.end() ? contexts[found->second] : owner;
  }
};

/// What it returns lives as long as it does.
class RegionTable {
 public:
  RegionTable(const Process& process, ContextTree& contexts)
      : process_(process), contexts_(contexts) {}

  /// With `recomputes`, the caller is the context of a backward node.
  PlacedRegion& place(uint32_t region, ContextIndex caller, NameIndex graph_break, bool recomputes);
  const PlacedSite& place(PlacedRegion& region, uint32_t site);

 private:
  const Process& process_;
  ContextTree& contexts_;
  std::map<std::tuple<uint32_t, ContextIndex, NameIndex, bool>, PlacedRegion> placed_;
  uint64_t last_serial_ = uint64_t{1} << 48U;  // Above those of an importer's signatures.
};

}  // namespace opscope::attribution
