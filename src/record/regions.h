// What the recorder is told about compiled code. Ids are unique in the process, and never zero.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "record/ids.h"

namespace opscope::record {

/// As format::RegionDefinitionRecord, with its layers.
struct Region {
  struct Layer {
    uint32_t caller;
    ModuleId module;
    std::vector<uint64_t> parameters;  // Their addresses.
  };

  uint64_t id = 0;
  ModuleId wrappers = ModuleId::kNone;
  bool is_entry = false;
  std::string resumes;
  std::string ends_with;
  std::vector<Layer> layers;
};

/// As format::CallSiteDefinitionRecord, with its layers and their weights.
struct CallSite {
  std::string sources;
  std::string kernel;
  std::string operators;
  std::vector<std::pair<uint32_t, uint32_t>> shares;
};

/// Those of one forward or backward graph, whose ids are consecutive.
struct CallSites {
  uint64_t first_id = 0;
  std::vector<CallSite> sites;
};

}  // namespace opscope::record
