// What a recording says about the graphs that torch.compile made.
#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "model/event.h"

namespace opscope {

/// The type of the module that stands for them.
inline constexpr std::string_view kWrappersType = "guards and wrappers";

/// Whether a call of a device's runtime or driver replays a CUDA graph.
inline bool is_graph_launch(std::string_view call) {
  return call.find("GraphLaunch") != std::string_view::npos;
}

/// A graph of Dynamo's, as it runs for certain modules.
struct Region {
  /// A call of a module. The first layer stands for the region's caller.
  struct Layer {
    uint32_t caller = 0;  // An earlier layer.
    ModuleIndex module = kNoModule;
  };

  ModuleIndex wrappers = kNoModule;  // None if its call sites are not known.
  bool is_entry = false;             // Only guards run between its caller's start and its own.
  // Graph breaks, each a source line, a newline and the reason.
  NameIndex resumes = 0;
  NameIndex ends_with = 0;
  std::vector<Layer> layers = {{}};
  std::map<uint64_t, uint32_t> parameters = {};  // From an address to the first layer that has it.
};

/// A statement of a region's forward or backward that runs a kernel or an operator.
struct CallSite {
  NameIndex sources = 0;  // One on each line, as are the operators.
  NameIndex kernel = 0;   // If it was generated.
  NameIndex operators = 0;
  std::vector<std::pair<uint32_t, uint32_t>> shares = {};  // Layers and their weights.
};

}  // namespace opscope
