#include "replay/python/program_state.h"

#include "replay/tracer.h"

namespace opscope::replay::python {
namespace {

bool is_first_read(PyObject* thread, PyObject* module, PyObject* name) {
  static PyObject* const builder_name = PyUnicode_InternFromString("builder");
  static PyObject* const names_read_name = PyUnicode_InternFromString("names_read");
  const py::object builder = owned(PyObject_GetAttr(thread, builder_name));
  if (builder.is_none()) return false;
  const py::object names_read = owned(PyObject_GetAttr(builder.ptr(), names_read_name));
  PyObject* names = PyDict_GetItem(names_read.ptr(), owned(PyLong_FromVoidPtr(module)).ptr());
  return names == nullptr || PySet_Contains(names, name) != 1;
}

// A lookup fails for each parameter and child, which is why this throws nothing for that.
PyObject* get_attribute(PyObject* bound, PyObject* arguments) {
  HANDLE_TH_ERRORS
  PyObject* module = nullptr;
  PyObject* name = nullptr;
  if (PyArg_UnpackTuple(arguments, "__getattribute__", 2, 2, &module, &name) == 0) return nullptr;
  const Tracer* tracer = Tracer::current();
  if (tracer != nullptr && !tracer->fallback &&
      is_first_read(PyTuple_GET_ITEM(bound, 0), module, name)) {
    owned(PyObject_CallObject(PyTuple_GET_ITEM(bound, 1), arguments));
  }
  return PyObject_GenericGetAttr(module, name);
  END_HANDLE_TH_ERRORS
}

}  // namespace

std::string innermost_source(py::handle skipped_prefixes) {
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* current = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const py::object code = owned(reinterpret_cast<PyObject*>(PyFrame_GetCode(current)));
    PyObject* file = reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename;
    const auto is_prefix = [file](py::handle it) {
      return PyUnicode_Tailmatch(file, it.ptr(), 0, PY_SSIZE_T_MAX, -1) == 1;
    };
    const auto prefixes = py::reinterpret_borrow<py::tuple>(skipped_prefixes);
    if (std::none_of(prefixes.begin(), prefixes.end(), is_prefix)) {
      return to_string(file) + ":" + std::to_string(PyFrame_GetLineNumber(current));
    }
    frame =
        py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(current)));
  }
  return {};
}

py::object make_get_attribute(py::handle thread, py::handle on_read) {
  static PyMethodDef definition = {"__getattribute__", get_attribute, METH_VARARGS, nullptr};
  const py::tuple bound = py::make_tuple(thread, on_read);
  return owned(PyInstanceMethod_New(owned(PyCFunction_New(&definition, bound.ptr())).ptr()));
}

}  // namespace opscope::replay::python
