// Checks, before each replay, the attributes that the trace read. _guards.py collects them.
#pragma once

#include "replay/front_end_call.h"
#include "replay/python/object.h"

namespace opscope::replay::python {

class PythonStateGuards : public StateGuards {
 public:
  /// `state` is what GuardBuilder.guards() gives. `identities` are the arguments that the signature
  /// knows by their addresses, which must not be used again.
  PythonStateGuards(OwnedObjects& owned_objects, const py::object& state,
                    const py::object& identities);

  [[nodiscard]] GuardResult check() const override;
  [[nodiscard]] py::object state() const {
    return py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(held_.get(), 0));
  }

 private:
  // All borrowed from `held_`.
  struct GuardedItem {
    PyObject* container;  // A dict, or a cell.
    PyObject* key;
    PyObject* value;
  };
  struct GuardedContainer {
    PyObject* container;  // A dict or a list.
    PyObject* elements;   // A tuple. For a dict, keys and values alternate.
  };

  [[nodiscard]] GuardResult compare(PyObject* now, PyObject* then) const;
  [[nodiscard]] GuardResult compare(const GuardedContainer& contents) const;

  std::shared_ptr<PyObject> held_;
  std::vector<GuardedItem> items_;
  std::vector<GuardedContainer> contents_;
  std::vector<std::pair<PyObject*, Py_ssize_t>> sizes_;  // Of dicts.
  PyTypeObject* module_type_;
};

}  // namespace opscope::replay::python
