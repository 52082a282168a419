// Reads the definitions of regions and call sites.
#pragma once

#include <map>
#include <vector>

#include "format/codec.h"
#include "import/native/id_index.h"
#include "model/process.h"

namespace opscope::native {

class CompiledCodeDefinitions {
 public:
  /// False if the record is none of them.
  bool add(const format::DecodedRecord& record);
  /// Gives them to the process, and their ids to `regions` and `sites`.
  void finish(const IdIndex& names, const IdIndex& modules, Process& process, IdIndex& regions,
              IdIndex& sites) const;

 private:
  std::map<uint64_t, format::RegionDefinitionRecord> regions_;
  std::map<uint64_t, format::CallSiteDefinitionRecord> sites_;
  std::vector<format::LayerDefinitionRecord> layers_;
  std::vector<format::ParameterDefinitionRecord> parameters_;
  std::vector<format::ShareDefinitionRecord> shares_;
};

}  // namespace opscope::native
