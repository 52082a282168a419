#include "adapters/cpython/module_structure.h"

#include <array>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/tensors.h"
#include "record/name_cache.h"
#include "record/recorder.h"

namespace opscope::cpython {
namespace {

void for_each_item(PyObject* module, const char* attribute, auto visit) {
  PyObject* items = own_attribute(module, attribute);
  if (items == nullptr || !PyDict_Check(items)) return;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(items, &position, &key, &value) != 0;) {
    if (value != Py_None) visit(key, value);
  }
}

bool is_loss(PyObject* module) {
  for (PyTypeObject* type = Py_TYPE(module); type != nullptr; type = type->tp_base) {
    if (std::string_view(type->tp_name).ends_with("Loss")) return true;
  }
  return false;
}

}  // namespace

PyObject* own_attribute(PyObject* object, const char* name) {
  PyObject* dictionary = PyObject_GenericGetDict(object, nullptr);
  if (dictionary == nullptr) {
    PyErr_Clear();
    return nullptr;
  }
  PyObject* value = PyDict_GetItemString(dictionary, name);
  Py_DECREF(dictionary);
  return value;
}

std::vector<uint64_t> parameter_addresses(PyObject* module) {
  std::vector<uint64_t> addresses;
  for_each_item(module, "_parameters", [&](PyObject* /*name*/, PyObject* parameter) {
    if (void* tensor = tensor_in(parameter))
      addresses.push_back(reinterpret_cast<uintptr_t>(tensor));
  });
  return addresses;
}

ModuleStructure structure_of(PyObject* module, PyTypeObject* module_type) {
  ModuleStructure structure;
  const auto add = [&structure](std::string_view text) {
    structure.fingerprint =
        record::mix(structure.fingerprint ^ record::NameCache::fingerprint(text));
  };
  const record::Engine* engine = record::Recorder::get().engine();
  std::vector<PyObject*> waiting;
  std::unordered_set<PyObject*> seen;  // A child may refer back to its ancestor.
  for (PyObject* next = module;; waiting.pop_back()) {
    add(Py_TYPE(next)->tp_name);
    for_each_item(next, "_parameters", [&](PyObject* /*name*/, PyObject* parameter) {
      structure.role = record::ModuleRole::kModel;
      void* tensor = tensor_in(parameter);
      if (tensor == nullptr || engine == nullptr) return;
      std::array<char, format::kMaxArgumentBytes> sizes;
      add({sizes.data(), engine->describe_tensors(&tensor, 1, sizes.data())});
    });
    // These keep their weights where Python does not see them.
    const std::string_view type = Py_TYPE(next)->tp_name;
    if (type.ends_with("ScriptModule") || type.ends_with("TracedModule") ||
        type.ends_with("PackedParams") || type == "GraphModule") {
      structure.role = record::ModuleRole::kModel;
    }
    for_each_item(next, "_modules", [&](PyObject* name, PyObject* child) {
      add(utf8_of(name));
      if (PyObject_TypeCheck(child, module_type) && seen.insert(child).second) {
        waiting.push_back(child);
      }
    });
    if (waiting.empty()) break;
    next = waiting.back();
  }
  if (is_loss(module)) structure.role = record::ModuleRole::kLoss;
  return structure;
}

}  // namespace opscope::cpython
