#include "adapters/cpython/frames.h"

#include <algorithm>

namespace opscope::cpython {
namespace {

// A frame owns its `f_trace`, and calls it only if the thread has a trace function as well.
PyMethodDef g_ignore_trace_event = {"opscope_frame_marker",
                                    [](PyObject* /*self*/, PyObject* /*event*/) { Py_RETURN_NONE; },
                                    METH_VARARGS, nullptr};

/// A new reference, or null.
PyFrameObject* find_frame_object(PythonFrame& frame) {
  PyFrameObject* object = PyEval_GetFrame();
  Py_XINCREF(object);
  while (object != nullptr && frame_object_of(frame) != object) {
    PyFrameObject* caller = PyFrame_GetBack(object);
    Py_DECREF(object);
    object = caller;
  }
  return object;
}

void run_return_callback(PyObject* capsule) {
  const auto callback =
      reinterpret_cast<void (*)(uintptr_t)>(PyCapsule_GetPointer(capsule, nullptr));
  callback(reinterpret_cast<uintptr_t>(PyCapsule_GetContext(capsule)));
}

/// Null if it has none of ours.
PyObject* marker_capsule(PyObject* trace) {
  const bool is_marker = trace != nullptr && PyCFunction_Check(trace) &&
                         PyCFunction_GET_FUNCTION(trace) == g_ignore_trace_event.ml_meth;
  return is_marker ? PyCFunction_GET_SELF(trace) : nullptr;
}

PyObject* value_at(PythonFrame& frame, Py_ssize_t slot) {
  PyObject* value = local_at(frame, slot);
  return value != nullptr && PyCell_Check(value) ? PyCell_GET(value) : value;
}

}  // namespace

PyObject* first_argument(PythonFrame& frame) {
  const PyCodeObject* code = code_of(frame);
  return code != nullptr && code->co_argcount > 0 ? value_at(frame, 0) : nullptr;
}

PyObject* local_named(PythonFrame& frame, PyObject* name) {
  PyCodeObject* code = code_of(frame);
  if (code == nullptr) return nullptr;
  for (Py_ssize_t slot = 0; PyObject * names : local_names(*code)) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i, ++slot) {
      if (PyTuple_GET_ITEM(names, i) != name) continue;
      if (PyObject* value = value_at(frame, slot)) return value;
    }
  }
  return nullptr;
}

std::vector<PyObject*> self_arguments_on_stack() {
  std::vector<PyObject*> found;
  for (PythonFrame* frame = current_frame(); frame != nullptr; frame = caller_of(*frame)) {
    if (PyObject* self = first_argument(*frame)) found.push_back(self);
  }
  std::reverse(found.begin(), found.end());
  return found;
}

bool call_on_return(PythonFrame& frame, void (*callback)(uintptr_t), uintptr_t token) {
  const bool collecting = PyGC_Disable() != 0;
  PyFrameObject* object = find_frame_object(frame);
  if (object != nullptr && object->f_trace == nullptr) {
    PyObject* capsule =
        PyCapsule_New(reinterpret_cast<void*>(callback), nullptr, run_return_callback);
    if (capsule != nullptr) object->f_trace = PyCFunction_New(&g_ignore_trace_event, capsule);
    Py_XDECREF(capsule);
  }
  PyObject* capsule = object != nullptr ? marker_capsule(object->f_trace) : nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (capsule != nullptr) PyCapsule_SetContext(capsule, reinterpret_cast<void*>(token));
  Py_XDECREF(object);
  PyErr_Clear();
  if (collecting) PyGC_Enable();
  return capsule != nullptr;
}

std::string name_of_thread(PyObject* thread) {
  PyObject* name = PyObject_GetAttrString(thread, "_name");
  std::string text = name != nullptr && PyUnicode_Check(name) ? utf8_of(name) : "";
  Py_XDECREF(name);
  PyErr_Clear();
  return text;
}

std::string letters_as_utf8(int kind, const void* letters, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    const Py_UCS4 letter = PyUnicode_READ(kind, letters, i);
    const int more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    text += static_cast<char>(more == 0 ? letter : 0xff80U >> more | letter >> 6 * more);
    for (int byte = more - 1; byte >= 0; --byte) {
      text += static_cast<char>(0x80U | (letter >> 6 * byte & 0x3fU));
    }
  }
  return text;
}

const char* utf8_of(PyObject* text) {
  const char* utf8 = PyUnicode_AsUTF8(text);
  if (utf8 == nullptr) PyErr_Clear();
  return utf8 != nullptr ? utf8 : "?";
}

}  // namespace opscope::cpython
