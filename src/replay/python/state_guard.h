// Checks, before each replay, the attributes that the trace read. _state.py collects them.
#pragma once

#include "replay/call.h"
#include "replay/python/object.h"

namespace opscope::replay::python {

class StateGuard : public Assumptions {
 public:
  /// `state` is what State.assumptions() gives. `identities` are the arguments that the signature
  /// knows by their addresses, which must not be used again.
  StateGuard(Holdings& holdings, const py::object& state, const py::object& identities);

  [[nodiscard]] Verdict check() const override;

 private:
  // All borrowed from `held_`.
  struct Item {
    PyObject* container;  // A dict, or a cell.
    PyObject* key;
    PyObject* value;
  };
  struct Contents {
    PyObject* container;  // A dict or a list.
    PyObject* elements;   // A tuple. For a dict, keys and values alternate.
  };

  [[nodiscard]] Verdict compare(PyObject* now, PyObject* then) const;
  [[nodiscard]] Verdict compare(const Contents& contents) const;

  std::shared_ptr<PyObject> held_;
  std::vector<Item> items_;
  std::vector<Contents> contents_;
  std::vector<std::pair<PyObject*, Py_ssize_t>> sizes_;  // Of dicts.
  PyTypeObject* module_type_;
};

}  // namespace opscope::replay::python
