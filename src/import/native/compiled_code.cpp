#include "import/native/compiled_code.h"

namespace opscope::native {

bool CompiledCodeDefinitions::add(const format::DecodedRecord& record) {
  using format::ExtensionType;
  const uint64_t id = record.fields[0];
  if (id == 0) return false;
  if (record.is(ExtensionType::kRegionDefinition)) {
    regions_[id] = record.as<format::RegionDefinitionRecord>();
  } else if (record.is(ExtensionType::kCallSiteDefinition)) {
    sites_[id] = record.as<format::CallSiteDefinitionRecord>();
  } else if (record.is(ExtensionType::kLayerDefinition)) {
    layers_.push_back(record.as<format::LayerDefinitionRecord>());
  } else if (record.is(ExtensionType::kParameterDefinition)) {
    parameters_.push_back(record.as<format::ParameterDefinitionRecord>());
  } else if (record.is(ExtensionType::kShareDefinition)) {
    shares_.push_back(record.as<format::ShareDefinitionRecord>());
  } else {
    return false;
  }
  return true;
}

void CompiledCodeDefinitions::finish(const IdIndex& names, const IdIndex& modules, Process& process,
                                     IdIndex& regions, IdIndex& sites) const {
  for (const auto& [id, it] : regions_) {
    regions.add(id);
    process.regions.push_back({modules.find(it.wrappers), it.is_entry != 0, names.find(it.resumes),
                               names.find(it.ends_with)});
  }
  for (const auto& [id, it] : sites_) {
    sites.add(id);
    process.call_sites.push_back(
        {names.find(it.sources), names.find(it.kernel), names.find(it.operators)});
  }
  for (const format::LayerDefinitionRecord& it : layers_) {
    const uint32_t region = regions.find(it.region);
    std::vector<Region::Layer>& layers = process.regions[region].layers;
    if (region == 0 || it.caller >= layers.size()) {
      ++process.lost[Loss::kMalformedRecords];
    } else {
      layers.push_back({static_cast<uint32_t>(it.caller), modules.find(it.module)});
    }
  }
  for (const format::ParameterDefinitionRecord& it : parameters_) {
    Region& region = process.regions[regions.find(it.region)];
    if (it.layer == 0 || it.layer >= region.layers.size()) {
      ++process.lost[Loss::kMalformedRecords];
    } else {
      region.parameters.try_emplace(it.address, it.layer);
    }
  }
  for (const format::ShareDefinitionRecord& it : shares_) {
    const uint32_t site = sites.find(it.site);
    if (site == 0) {
      ++process.lost[Loss::kMalformedRecords];
    } else {
      process.call_sites[site].shares.emplace_back(it.layer, it.weight);
    }
  }
}

}  // namespace opscope::native
