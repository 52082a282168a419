#include "adapters/cpython/frames.h"

#include <algorithm>

#include "adapters/cpython/interpreter_frames.h"

namespace opscope::cpython {
namespace {

PyObject* first_argument(PyFrameObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  const bool has_arguments = code->co_argcount > 0;
  Py_DECREF(code);
  if (!has_arguments) return nullptr;
#if PY_MINOR_VERSION >= 12
  PyObject* value = PyFrame_GetVarString(frame, "self");
  if (value == nullptr) PyErr_Clear();
  Py_XDECREF(value);
#elif PY_MINOR_VERSION == 11
  PyObject* value = frame->f_frame->localsplus[0];
#else
  PyObject* value = frame->f_localsplus[0];
#endif
  return value != nullptr && PyCell_Check(value) ? PyCell_GET(value) : value;
}

}  // namespace

std::vector<PyObject*> self_arguments_on_stack() {
  std::vector<PyObject*> found;
  PyFrameObject* frame = PyEval_GetFrame();
  Py_XINCREF(frame);
  while (frame != nullptr) {
    if (PyObject* self = first_argument(frame)) found.push_back(self);
    PyFrameObject* caller = PyFrame_GetBack(frame);
    Py_DECREF(frame);
    frame = caller;
  }
  std::reverse(found.begin(), found.end());
  return found;
}

}  // namespace opscope::cpython
