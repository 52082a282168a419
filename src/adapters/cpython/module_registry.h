// Numbers torch.nn.Module objects and tells the recorder how they nest. Use it under the GIL.
#pragma once

#include <Python.h>

#include <array>
#include <compare>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "record/session.h"

namespace opscope::cpython {

bool is_in_training_mode(PyObject* module);

class ModuleRegistry {
 public:
  static ModuleRegistry& get();

  void set_module_type(PyTypeObject* type) { module_type_ = type; }

  /// `caller` is the module whose forward is running, or null.
  record::ModuleId id_of(PyObject* module, PyObject* caller);
  /// For a layer that has no object of its own.
  record::ModuleId id_of_layer(record::ModuleId parent, std::string_view attribute,
                               std::string_view type);
  /// Null if it is no module. The wrapper of opscope.trace stands for its original.
  [[nodiscard]] PyObject* as_module(PyObject* object) const;

  // These two follow id_of.
  record::ModuleRole role_of(PyObject* module);
  /// True once for each.
  bool is_new_graph_module(PyObject* module) {
    return !new_graph_modules_.empty() && new_graph_modules_.erase(module) != 0;
  }

  /// Names the modules whose search was deferred. Call it before a recording is stopped or read.
  void resolve_deferred();

 private:
  /// A module takes the id of a destroyed one that had the same place. So the copies that a loop
  /// makes of a model share its rows, while models that live side by side stay apart.
  struct Place {
    record::ModuleId parent = record::ModuleId::kNone;
    record::NameId attribute = {};
    record::NameId type = {};
    uint64_t structure = 0;  // Of a root.

    auto operator<=>(const Place&) const = default;
  };

  /// Where a walk has found a module.
  struct Registration {
    PyObject* owner = nullptr;
    record::ModuleId parent = record::ModuleId::kNone;
    const char* attribute = nullptr;
  };

  struct ModuleEntry {
    record::ModuleDefinition definition;
    uint64_t structure = 0;
    PyObject* owner = nullptr;  // It may have been destroyed.
    std::string attribute;
    PyObject* weak_reference = nullptr;  // Python reuses the addresses of destroyed modules.
    uint64_t last_walk = 0;
    uint64_t tree_size = 0;  // As of its last whole walk.
    std::optional<record::ModuleRole> role;
    bool has_reused_id = false;
  };

  record::ModuleId discover(PyObject* module, PyObject* caller);
  bool search(PyObject* owner, PyObject* module);
  void walk_large_tree(PyObject* owner);
  /// With `only_child`, looks no further than for that one among the first children.
  void walk(PyObject* module, const Registration& found, PyObject* only_child = nullptr);
  ModuleEntry& entry_of(PyObject* module);
  void take_id(PyObject* module, ModuleEntry& entry, const Registration& found);
  void release_id(const ModuleEntry& entry);
  void follow_registration(PyObject* module, ModuleEntry& entry, const Registration& found);
  [[nodiscard]] bool is_still_registered(PyObject* module, const ModuleEntry& entry) const;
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
  std::multimap<Place, record::ModuleDefinition> free_ids_;
  std::map<Place, record::ModuleId> layers_;
  std::unordered_set<PyObject*> new_graph_modules_;
};

}  // namespace opscope::cpython
