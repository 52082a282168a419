#include "adapters/cpython/module_registry.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/module_structure.h"
#include "record/recorder.h"

namespace opscope::cpython {
namespace {

using record::ModuleId;
using record::Recorder;

// Only a walk of its caller's tree tells a module that was made on the fly from one that was
// registered deep inside. So that a forward which makes many stays linear, walks of larger trees
// than this are limited to one visit for each module call. Most modules whose walk is deferred are
// destroyed before it. The others get their names late, which readers apply to their earlier calls
// too.
constexpr uint64_t kSmallTree = 32;

/// A collection could run any code, and so let another thread in, while entries are half made.
template <class Work>
void with_gc_disabled(Work work) {
  const bool collecting = PyGC_Disable() != 0;
  try {
    work();
  } catch (const std::exception&) {
    // Out of memory: a call is recorded as one of an unknown module.
  }
  if (collecting) PyGC_Enable();
}

struct Wrapper {
  std::string_view type;
  const char* attribute;
  bool compiles;
};

// Reports show these as the module that they wrap.
constexpr std::array<Wrapper, 5> kWrappers = {{
    {"OptimizedModule", "_orig_mod", true},
    {"DistributedDataParallel", "module", false},
    {"DataParallel", "module", false},
    {"FullyShardedDataParallel", "_fsdp_wrapped_module", false},
    {"ActivationWrapper", "_checkpoint_wrapped_module", false},
}};

const Wrapper* wrapper_kind(PyObject* module) {
  PyObject* bases = Py_TYPE(module)->tp_mro;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases); ++i) {
    const std::string_view name =
        reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(bases, i))->tp_name;
    for (const Wrapper& wrapper : kWrappers) {
      if (name == wrapper.type) return &wrapper;
    }
  }
  return nullptr;
}

/// opscope.trace's wrapper has no span of its own and shares its original's children, so the
/// original takes its place. Any other module is returned as it is.
PyObject* unwrap_traced(PyObject* module) {
  if (std::strcmp(Py_TYPE(module)->tp_name, "TracedModule") != 0) return module;
  PyObject* name = PyUnicode_InternFromString("_opscope_original");
  PyObject* original = name != nullptr ? PyObject_GenericGetAttr(module, name) : nullptr;
  Py_XDECREF(name);
  if (original == nullptr) {  // torch.jit has a class of that name too.
    PyErr_Clear();
    return module;
  }
  Py_DECREF(original);  // The wrapper keeps it alive.
  return original;
}

}  // namespace

bool is_in_training_mode(PyObject* module) { return own_attribute(module, "training") != Py_False; }

ModuleRegistry& ModuleRegistry::get() {
  static auto* const registry = new ModuleRegistry;  // Used until the interpreter has ended.
  return *registry;
}

[[gnu::hot]] ModuleId ModuleRegistry::id_of(PyObject* module, PyObject* caller) {
  if (epoch_ != Recorder::epoch()) restart();
  if (++calls_ >= resolve_deferred_at_) [[unlikely]] {
    resolve_deferred();
  }
  if (cached_id(module).module == module) return cached_id(module).id;
  const auto found = entries_.find(module);
  const ModuleId id =
      found != entries_.end() ? found->second.definition.id : discover(module, caller);
  if (id != ModuleId::kNone) cached_id(module) = {module, id};
  return id;
}

ModuleId ModuleRegistry::id_of_layer(ModuleId parent, std::string_view attribute,
                                     std::string_view type) {
  // Containers have no calls, so the attribute may be a path through them, as "h.0" is.
  if (const size_t dot = attribute.rfind('.'); dot != std::string_view::npos) {
    parent = id_of_layer(parent, attribute.substr(0, dot), "Module");
    attribute.remove_prefix(dot + 1);
  }
  Recorder& recorder = Recorder::get();
  const Place place{parent, recorder.intern(attribute), recorder.intern(type)};
  ModuleId& id = layers_[place];
  if (id == ModuleId::kNone) {
    id = recorder.new_module();
    recorder.define_module({id, place.type, parent, place.attribute});
  }
  return id;
}

PyObject* ModuleRegistry::as_module(PyObject* object) const {
  const bool is_module = object != nullptr && PyObject_TypeCheck(object, module_type_);
  return is_module ? unwrap_traced(object) : nullptr;
}

record::ModuleRole ModuleRegistry::role_of(PyObject* module) {
  const auto found = entries_.find(module);
  if (found == entries_.end()) return record::ModuleRole::kModel;
  std::optional<record::ModuleRole>& role = found->second.role;
  if (!role) with_gc_disabled([&] { role = structure_of(module, module_type_).role; });
  return role.value_or(record::ModuleRole::kModel);
}

void ModuleRegistry::restart() {
  epoch_ = Recorder::epoch();
  for (const auto& entry : std::exchange(entries_, {})) Py_XDECREF(entry.second.weak_reference);
  cached_ids_ = {};
  parents_.clear();
  free_ids_.clear();
  layers_.clear();
  new_graph_modules_.clear();
  deferred_.clear();
  next_large_walk_at_ = 0;
}

ModuleId ModuleRegistry::discover(PyObject* module, PyObject* caller) {
  ModuleId id = ModuleId::kNone;
  with_gc_disabled([&] {
    ++walks_;
    // Its owner names it. That is the caller, or a module in one of whose other methods we are,
    // such as `generate`, `training_step` or a directly called `forward`.
    for (PyObject* owner : caller != nullptr ? std::vector{caller} : self_arguments_on_stack()) {
      if (!PyObject_TypeCheck(owner, module_type_) || search(unwrap_traced(owner), module))
        continue;
      deferred_.emplace(module, unwrap_traced(owner));
      resolve_deferred_at_ = next_large_walk_at_;
    }
    walk(module, {});
    id = entries_.at(module).definition.id;
  });
  return id;
}

/// False if the search is left unfinished.
bool ModuleRegistry::search(PyObject* owner, PyObject* module) {
  const auto known = entries_.find(owner);
  if (known == entries_.end() || known->second.tree_size <= kSmallTree) {
    walk(owner, {});
  } else if (calls_ >= next_large_walk_at_) {
    walk_large_tree(owner);
  } else {
    walk(owner, {}, module);
    return entries_.contains(module);
  }
  return true;
}

void ModuleRegistry::walk_large_tree(PyObject* owner) {
  const uint64_t visits_before = visits_;
  walk(owner, {});
  next_large_walk_at_ = std::max(next_large_walk_at_, calls_) + visits_ - visits_before;
}

void ModuleRegistry::resolve_deferred() {
  resolve_deferred_at_ = UINT64_MAX;
  if (epoch_ != Recorder::epoch()) return;
  with_gc_disabled([&] {
    ++walks_;
    for (const auto& [module, owner] : std::exchange(deferred_, {})) {
      const auto known = entries_.find(owner);
      if (known != entries_.end() && known->second.last_walk != walks_) walk_large_tree(owner);
    }
  });
}

// Visits modules in the order of named_modules(), so a shared module gets the same, first, name.
void ModuleRegistry::walk(PyObject* module, const Registration& found, PyObject* only_child) {
  ModuleEntry& entry = entry_of(module);
  const uint64_t visits_before = visits_++;
  if (std::exchange(entry.last_walk, walks_) == walks_) return;
  record::ModuleDefinition before = entry.definition;
  if (before.id == ModuleId::kNone) {
    take_id(module, entry, found);
  } else if (found.owner != nullptr) {
    follow_registration(module, entry, found);
  }
  if (entry.definition.id != before.id) {
    cached_id(module) = {};
    if (entry.has_reused_id) before = entry.definition;
  }

  record::ModuleDefinition& definition = entry.definition;
  const Wrapper* wrapper = wrapper_kind(module);
  const PyObject* compiled_call = own_attribute(module, "_compiled_call_impl");
  const bool compiled = (wrapper != nullptr && wrapper->compiles) ||
                        (compiled_call != nullptr && compiled_call != Py_None);
  definition.flags = compiled ? format::kCompiledModule : 0;

  PyObject* children = own_attribute(module, "_modules");
  PyObject* key = nullptr;
  PyObject* child = nullptr;
  Py_ssize_t position = 0;
  uint64_t left = only_child != nullptr ? kSmallTree : UINT64_MAX;
  while (children != nullptr && PyDict_Check(children) && left-- != 0 &&
         PyDict_Next(children, &position, &key, &child) != 0) {
    if (only_child != nullptr && child != only_child) continue;
    if (!PyObject_TypeCheck(child, module_type_)) continue;
    child = unwrap_traced(child);
    const char* name = utf8_of(key);
    const bool is_wrapped = wrapper != nullptr && std::strcmp(name, wrapper->attribute) == 0;
    walk(child, is_wrapped ? Registration() : Registration{module, definition.id, name});
    if (is_wrapped) definition.wraps = entries_.at(child).definition.id;
  }
  if (only_child == nullptr) entry.tree_size = visits_ - visits_before;
  if (definition != before) Recorder::get().define_module(definition);
}

ModuleRegistry::ModuleEntry& ModuleRegistry::entry_of(PyObject* module) {
  const auto [found, is_new] = entries_.try_emplace(module);
  ModuleEntry& entry = found->second;
  if (!is_new) return entry;

  static PyMethodDef on_destroyed = {
      "remove_module",
      [](PyObject* address, PyObject* /*reference*/) {
        get().remove(static_cast<PyObject*>(PyLong_AsVoidPtr(address)));
        Py_RETURN_NONE;
      },
      METH_O, nullptr};
  PyObject* address = PyLong_FromVoidPtr(module);
  PyObject* callback = address != nullptr ? PyCFunction_New(&on_destroyed, address) : nullptr;
  entry.weak_reference = callback != nullptr ? PyWeakref_NewRef(module, callback) : nullptr;
  if (entry.weak_reference == nullptr) PyErr_Clear();
  Py_XDECREF(callback);
  Py_XDECREF(address);

  if (std::strcmp(Py_TYPE(module)->tp_name, "GraphModule") == 0) new_graph_modules_.insert(module);
  return entry;
}

void ModuleRegistry::take_id(PyObject* module, ModuleEntry& entry, const Registration& found) {
  Recorder& recorder = Recorder::get();
  Place place{found.parent, {}, recorder.intern(Py_TYPE(module)->tp_name)};
  if (found.owner != nullptr) {
    place.attribute = recorder.intern(found.attribute);
  } else {
    const ModuleStructure structure = structure_of(module, module_type_);
    place.structure = structure.fingerprint;
    entry.role = structure.role;
  }
  const auto free_id = free_ids_.extract(place);
  entry.has_reused_id = !free_id.empty();
  entry.definition = entry.has_reused_id
                         ? free_id.mapped()
                         : record::ModuleDefinition{recorder.new_module(), place.type, place.parent,
                                                    place.attribute};
  entry.structure = place.structure;
  entry.owner = found.owner;
  entry.attribute = found.owner != nullptr ? found.attribute : "";
  if (found.owner != nullptr) parents_[entry.definition.id] = found.parent;
}

void ModuleRegistry::release_id(const ModuleEntry& entry) {
  const record::ModuleDefinition& it = entry.definition;
  // A wrapper's definition names the very module that it wraps.
  if (it.id == ModuleId::kNone || it.wraps != ModuleId::kNone) return;
  free_ids_.emplace(Place{it.parent, it.attribute, it.type, entry.structure}, it);
}

bool ModuleRegistry::is_still_registered(PyObject* module, const ModuleEntry& entry) const {
  PyObject* siblings = own_attribute(entry.owner, "_modules");
  return siblings != nullptr && PyDict_Check(siblings) &&
         as_module(PyDict_GetItemString(siblings, entry.attribute.c_str())) == module;
}

// A module keeps its first name for as long as that holds. One that was moved, as into an adapter,
// takes its new name for its earlier calls too, unless those belong to another model.
void ModuleRegistry::follow_registration(PyObject* module, ModuleEntry& entry,
                                         const Registration& found) {
  record::ModuleDefinition& definition = entry.definition;
  if (definition.parent == found.parent && entry.attribute == found.attribute) {
    entry.owner = found.owner;
    return;
  }
  const auto owner = entries_.find(entry.owner);
  const bool has_owner =
      owner != entries_.end() && owner->second.definition.id == definition.parent;
  if (has_owner && is_still_registered(module, entry)) return;
  for (ModuleId above = found.parent; above != ModuleId::kNone; above = parents_[above]) {
    if (above == definition.id) return;  // A child that refers back to its own ancestor.
  }
  if (entry.has_reused_id || (definition.parent != ModuleId::kNone && !has_owner)) {
    release_id(entry);
    return take_id(module, entry, found);
  }
  definition.parent = parents_[definition.id] = found.parent;
  definition.attribute = Recorder::get().intern(found.attribute);
  entry.structure = 0;
  entry.owner = found.owner;
  entry.attribute = found.attribute;
}

void ModuleRegistry::remove(PyObject* module) {
  const auto node = entries_.extract(module);
  if (node.empty()) return;
  cached_id(module) = {};
  deferred_.erase(module);
  new_graph_modules_.erase(module);
  release_id(node.mapped());
  Py_XDECREF(node.mapped().weak_reference);
}

}  // namespace opscope::cpython
