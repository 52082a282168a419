#include "adapters/cpython/exported_layers.h"

#include <stdexcept>
#include <utility>

#include "adapters/cpython/module_registry.h"
#include "record/events.h"
#include "record/recorder.h"

namespace opscope::cpython {

ExportedLayers::ExportedLayers(std::vector<LayerCall> calls)
    : calls_(std::move(calls)), ids_(calls_.size()) {
  for (size_t call = 1; call < calls_.size(); ++call) {
    if (std::get<0>(calls_[call]) >= call) throw std::invalid_argument("layers are out of order");
  }
}

size_t ExportedLayers::move(PyObject* module, size_t from, size_t to) {
  if (from == to || !record::Recorder::is_active()) return to;
  if (from > to) {
    const size_t outer = std::get<0>(calls_.at(from));
    record::end_span(&calls_[from]);
    return move(module, outer, to);
  }
  move(module, from, std::get<0>(calls_.at(to)));
  ModuleRegistry& registry = ModuleRegistry::get();
  const record::ModuleId own = registry.id_of(module, nullptr);
  if (std::exchange(epoch_, record::Recorder::epoch()) != record::Recorder::epoch() ||
      ids_[0] != own) {
    ids_[0] = own;
    for (size_t call = 1; call < calls_.size(); ++call) {
      const auto& [outer, attribute, type] = calls_[call];
      ids_[call] = registry.id_of_layer(ids_[outer], attribute, type);
    }
  }
  record::begin_module(&calls_[to], ids_[to]);
  return to;
}

}  // namespace opscope::cpython
