#include "attribution/region_table.h"

#include <algorithm>
#include <functional>
#include <sstream>

namespace opscope::attribution {
namespace {

std::vector<std::string> lines_of(const Process& process, NameIndex name) {
  std::vector<std::string> lines;
  std::istringstream text(name == 0 ? "" : process.names[name]);
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

}  // namespace

PlacedRegion& RegionTable::place(uint32_t region, ContextIndex caller, NameIndex graph_break,
                                 bool recomputes) {
  const auto [found, is_new] = placed_.try_emplace({region, caller, graph_break, recomputes});
  PlacedRegion& placed = found->second;
  if (!is_new) return placed;
  placed = {&process_.regions[region], {caller}, caller, caller, graph_break, {}};
  for (const auto& [outer, module] : std::span(placed.region->layers).subspan(1)) {
    const ContextIndex above = placed.contexts[outer];
    const ContextIndex context = module == kNoModule        ? above
                                 : recomputes && outer == 0 ? contexts_.reenter(above, module)
                                                            : contexts_.enter(above, module);
    placed.contexts.push_back(context);
    if (placed.owner == kOutside) placed.owner = context;
  }
  if (placed.owner != kOutside && placed.region->wrappers != kNoModule) {
    placed.wrappers = contexts_.enter(placed.owner, placed.region->wrappers);
  }
  return placed;
}

const PlacedSite& RegionTable::place(PlacedRegion& region, uint32_t site) {
  const auto [found, is_new] = region.sites.try_emplace(site);
  PlacedSite& placed = found->second;
  if (!is_new) return placed;
  const CallSite& definition = process_.call_sites[site];
  KernelOrigin origin{
      {}, lines_of(process_, definition.operators), lines_of(process_, definition.sources)};
  std::unordered_map<ContextIndex, uint32_t> layers;  // The first of each context.
  for (auto [layer, weight] : definition.shares) {
    if (layer >= region.contexts.size()) layer = 0;
    const ContextIndex context = region.contexts[layer];
    if (layers.try_emplace(context, layer).second) origin.shares.push_back({context, 0});
    std::ranges::find(origin.shares, context, &KernelOrigin::Share::context)->weight += weight;
  }
  std::ranges::stable_sort(origin.shares, std::greater(), &KernelOrigin::Share::weight);
  if (origin.shares.empty() || origin.shares.front().weight == 0) {
    origin.shares = {{region.contexts.front(), 1}};
  }
  placed.context = origin.shares.front().context;
  placed.kernel = definition.kernel;
  if (origin.sources.size() == 1) placed.source = definition.sources;
  for (uint32_t layer = layers[placed.context]; layer != 0;) {
    const uint32_t outer = region.region->layers[layer].caller;
    if (region.contexts[layer] != region.contexts[outer]) placed.layers.push_back(layer);
    layer = outer;
  }
  std::ranges::reverse(placed.layers);
  if (placed.kernel == 0 && origin.shares.size() == 1) return placed;
  const auto signature = std::make_shared<Signature>();
  signature->serial = ++last_serial_;
  signature->origin = std::move(origin);
  placed.signature = signature;
  return placed;
}

}  // namespace opscope::attribution
