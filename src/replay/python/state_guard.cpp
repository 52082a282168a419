#include "replay/python/state_guard.h"

namespace opscope::replay::python {

StateGuard::StateGuard(Holdings& holdings, const py::object& state, const py::object& identities)
    : held_(holdings.hold(py::make_tuple(state, identities))),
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

Assumptions::Verdict StateGuard::compare(PyObject* now, PyObject* then) const {
  if (now == then) return Verdict::kHold;
  if (THPVariable_Check(then) || PyObject_TypeCheck(then, module_type_)) return Verdict::kObsolete;
  if (now == nullptr || Py_TYPE(now) != Py_TYPE(then)) return Verdict::kDiffer;
  bool is_equal = false;
  if (PyFloat_CheckExact(now)) {
    is_equal = graph::Operand{PyFloat_AS_DOUBLE(now)} == graph::Operand{PyFloat_AS_DOUBLE(then)};
  } else if (PyLong_CheckExact(now) || PyUnicode_CheckExact(now)) {
    is_equal = PyObject_RichCompareBool(now, then, Py_EQ) == 1;
  }
  return is_equal ? Verdict::kHold : Verdict::kDiffer;
}

Assumptions::Verdict StateGuard::compare(const Contents& contents) const {
  const Py_ssize_t count = PyTuple_GET_SIZE(contents.elements);
  Verdict verdict = Verdict::kHold;
  Py_ssize_t next = 0;
  const auto meet = [&](PyObject* now) {
    PyObject* then = PyTuple_GET_ITEM(contents.elements, next++);
    if (now != then) verdict = std::max(verdict, compare(now, then));
  };
  if (PyList_Check(contents.container)) {
    if (PyList_GET_SIZE(contents.container) != count) return Verdict::kDiffer;
    while (next < count) meet(PyList_GET_ITEM(contents.container, next));
    return verdict;
  }
  if (2 * PyDict_GET_SIZE(contents.container) != count) return Verdict::kDiffer;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(contents.container, &position, &key, &value) != 0;) {
    meet(key);
    meet(value);
  }
  return verdict;
}

Assumptions::Verdict StateGuard::check() const {
  for (const Item& item : items_) {
    PyObject* now = PyCell_Check(item.container) ? PyCell_GET(item.container)
                                                 : PyDict_GetItem(item.container, item.key);
    if (const Verdict verdict = compare(now, item.value); verdict != Verdict::kHold) return verdict;
  }
  for (const Contents& contents : contents_) {
    if (const Verdict verdict = compare(contents); verdict != Verdict::kHold) return verdict;
  }
  for (const auto& [dict, size] : sizes_) {
    if (PyDict_GET_SIZE(dict) != size) return Verdict::kDiffer;
  }
  return Verdict::kHold;
}

}  // namespace opscope::replay::python
