#include "replay/python/state_guards.h"

namespace opscope::replay::python {

PythonStateGuards::PythonStateGuards(OwnedObjects& owned_objects, const py::object& state,
                                     const py::object& identities)
    : held_(owned_objects.hold(py::make_tuple(state, identities))),
      module_type_(reinterpret_cast<PyTypeObject*>(state.attr("module_type").ptr())) {
  const auto field = [](py::handle row, int i) { return PyTuple_GetItem(row.ptr(), i); };
  for (const py::handle row : state.attr("items")) {
    items_.push_back({field(row, 0), field(row, 1), field(row, 2)});
  }
  for (const py::handle row : state.attr("contents")) {
    contents_.push_back({field(row, 0), field(row, 1)});
  }
  for (const py::handle row : state.attr("sizes")) {
    sizes_.emplace_back(field(row, 0), PyLong_AsSsize_t(field(row, 1)));
  }
}

StateGuards::GuardResult PythonStateGuards::compare(PyObject* now, PyObject* then) const {
  if (now == then) return GuardResult::kPassed;
  if (THPVariable_Check(then) || PyObject_TypeCheck(then, module_type_))
    return GuardResult::kInvalidated;
  if (now == nullptr || Py_TYPE(now) != Py_TYPE(then)) return GuardResult::kFailed;
  bool is_equal = false;
  if (PyFloat_CheckExact(now)) {
    is_equal = graph::Operand{PyFloat_AS_DOUBLE(now)} == graph::Operand{PyFloat_AS_DOUBLE(then)};
  } else if (PyLong_CheckExact(now) || PyUnicode_CheckExact(now)) {
    is_equal = PyObject_RichCompareBool(now, then, Py_EQ) == 1;
  }
  return is_equal ? GuardResult::kPassed : GuardResult::kFailed;
}

StateGuards::GuardResult PythonStateGuards::compare(const GuardedContainer& contents) const {
  const Py_ssize_t count = PyTuple_GET_SIZE(contents.elements);
  GuardResult result = GuardResult::kPassed;
  Py_ssize_t next = 0;
  const auto compare_next = [&](PyObject* now) {
    PyObject* then = PyTuple_GET_ITEM(contents.elements, next++);
    if (now != then) result = std::max(result, compare(now, then));
  };
  if (PyList_Check(contents.container)) {
    if (PyList_GET_SIZE(contents.container) != count) return GuardResult::kFailed;
    while (next < count) compare_next(PyList_GET_ITEM(contents.container, next));
    return result;
  }
  if (2 * PyDict_GET_SIZE(contents.container) != count) return GuardResult::kFailed;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(contents.container, &position, &key, &value) != 0;) {
    compare_next(key);
    compare_next(value);
  }
  return result;
}

StateGuards::GuardResult PythonStateGuards::check() const {
  for (const GuardedItem& item : items_) {
    PyObject* now = PyCell_Check(item.container) ? PyCell_GET(item.container)
                                                 : PyDict_GetItem(item.container, item.key);
    if (const GuardResult result = compare(now, item.value); result != GuardResult::kPassed)
      return result;
  }
  for (const GuardedContainer& contents : contents_) {
    if (const GuardResult result = compare(contents); result != GuardResult::kPassed) return result;
  }
  for (const auto& [dict, size] : sizes_) {
    if (PyDict_GET_SIZE(dict) != size) return GuardResult::kFailed;
  }
  return GuardResult::kPassed;
}

}  // namespace opscope::replay::python
