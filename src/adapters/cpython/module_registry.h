// Numbers torch.nn.Module objects and tells the recorder how they nest. Use it under the GIL.
#pragma once

#include <Python.h>

#include <array>
#include <map>
#include <unordered_map>
#include <vector>

#include "record/session.h"

namespace opscope::cpython {

class ModuleRegistry {
 public:
  static ModuleRegistry& get();

  void set_module_type(PyTypeObject* type) { module_type_ = type; }

  /// `caller` is the module whose forward is running, or null.
  record::ModuleId id_of(PyObject* module, PyObject* caller);

 private:
  struct Entry {
    record::ModuleDefinition definition;
    PyObject* weak_reference = nullptr;  // Python reuses the addresses of dead modules.
    uint64_t last_walk = 0;
    bool has_children = false;
    bool has_reused_id = false;
  };

  record::ModuleId discover(PyObject* module, PyObject* caller);
  void walk(PyObject* module, record::ModuleId parent, const char* attribute);
  Entry& entry_of(PyObject* module, bool may_reuse_id);
  void adopt(Entry& entry, record::ModuleId parent, const char* attribute);
  void forget(PyObject* module);
  void restart();

  struct Recent {
    PyObject* module = nullptr;
    record::ModuleId id = record::ModuleId::kNone;
  };

  Recent& recent(PyObject* module) {
    return recent_[(reinterpret_cast<uintptr_t>(module) * 0x9e3779b97f4a7c15U) >> 54U];
  }

  // In front of `entries_`: a module call costs one cache miss here, and three there.
  std::array<Recent, 1024> recent_ = {};
  PyTypeObject* module_type_ = nullptr;
  uint64_t epoch_ = 0;
  uint64_t walks_ = 0;
  std::unordered_map<PyObject*, Entry> entries_;
  std::unordered_map<record::ModuleId, record::ModuleId> parents_;
  // Ids of dead modules that stood alone, by type. Code such as `nn.CrossEntropyLoss()(x, y)` makes
  // a module in every step; passing the id on gives them one row and keeps the definitions bounded.
  std::multimap<record::NameId, record::ModuleId> spare_ids_;
};

}  // namespace opscope::cpython
