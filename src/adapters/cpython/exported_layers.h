// Spans for the layers of a module that torch.export made. Its forward is one flat function, which
// calls no module. Use it under the GIL.
#pragma once

#include <Python.h>

#include <string>
#include <tuple>
#include <vector>

#include "record/ids.h"

namespace opscope::cpython {

class ExportedLayers {
 public:
  /// A call of a layer: the position of the call around it, its attribute and its type.
  using LayerCall = std::tuple<size_t, std::string, std::string>;

  /// The first stands for the module itself, and each other comes after the one around it.
  explicit ExportedLayers(std::vector<LayerCall> calls);

  /// Ends and begins spans, so that the thread goes from inside one call to inside another.
  /// Returns `to`.
  size_t move(PyObject* module, size_t from, size_t to);

 private:
  std::vector<LayerCall> calls_;
  std::vector<record::ModuleId> ids_;  // Of each call, as of this epoch.
  uint64_t epoch_ = 0;
};

}  // namespace opscope::cpython
