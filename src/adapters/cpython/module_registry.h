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
  /// Names the modules whose search was deferred. Call it before a recording is stopped or read.
  void resolve_deferred();

 private:
  struct ModuleEntry {
    record::ModuleDefinition definition;
    PyObject* weak_reference = nullptr;  // Python reuses the addresses of destroyed modules.
    uint64_t last_walk = 0;
    uint64_t tree_size = 0;  // As of its last whole walk.
    bool has_children = false;
    bool has_reused_id = false;
  };

  record::ModuleId discover(PyObject* module, PyObject* caller);
  bool search(PyObject* owner, PyObject* module);
  void walk_large_tree(PyObject* owner);
  /// With `only_child`, looks no further than for that one among the first children.
  void walk(PyObject* module, record::ModuleId parent, const char* attribute,
            PyObject* only_child = nullptr);
  ModuleEntry& entry_of(PyObject* module, bool may_reuse_id);
  void set_parent(ModuleEntry& entry, record::ModuleId parent, const char* attribute);
  void remove(PyObject* module);
  void restart();

  struct CachedId {
    PyObject* module = nullptr;
    record::ModuleId id = record::ModuleId::kNone;
  };

  CachedId& cached_id(PyObject* module) {
    return cached_ids_[(reinterpret_cast<uintptr_t>(module) * 0x9e3779b97f4a7c15U) >> 54U];
  }

  uint64_t calls_ = 0;
  uint64_t resolve_deferred_at_ = UINT64_MAX;  // In calls.
  // In front of `entries_`: a module call costs one cache miss here, and three there.
  std::array<CachedId, 1024> cached_ids_ = {};
  PyTypeObject* module_type_ = nullptr;
  uint64_t epoch_ = 0;
  uint64_t walks_ = 0;
  uint64_t visits_ = 0;
  uint64_t next_large_walk_at_ = 0;  // In calls.
  // Modules that may be registered in trees which have not been walked since.
  std::unordered_multimap<PyObject*, PyObject*> deferred_;
  std::unordered_map<PyObject*, ModuleEntry> entries_;
  std::unordered_map<record::ModuleId, record::ModuleId> parents_;
  // Ids of destroyed modules without parent or child, by type. Code such as
  // `nn.CrossEntropyLoss()(x, y)` makes a module in every step; passing the id on gives them one
  // row and keeps the definitions bounded.
  std::multimap<record::NameId, record::ModuleId> free_ids_;
};

}  // namespace opscope::cpython
