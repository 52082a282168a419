#include "adapters/cpython/out_of_memory.h"

#include "record/events.h"

namespace opscope::cpython {

void note_if_out_of_memory(PyObject* exception) {
  constexpr size_t kLongestMessage = 400;
  if (exception == nullptr || !PyExceptionInstance_Check(exception)) return;
  PyObject* arguments = reinterpret_cast<PyBaseExceptionObject*>(exception)->args;
  PyObject* first = arguments != nullptr && PyTuple_GET_SIZE(arguments) != 0
                        ? PyTuple_GET_ITEM(arguments, 0)
                        : Py_None;
  const bool is_text = PyUnicode_Check(first) && PyUnicode_IS_ASCII(first);
  const std::string_view message =
      is_text ? static_cast<const char*>(PyUnicode_DATA(first)) : "MemoryError";
  const bool is_torchs = PyErr_GivenExceptionMatches(exception, PyExc_RuntimeError) != 0 &&
                         (message.find("can't allocate memory") != message.npos ||
                          message.find(" out of memory") != message.npos);
  if (is_torchs || PyErr_GivenExceptionMatches(exception, PyExc_MemoryError) != 0) {
    record::note_out_of_memory(message.substr(0, kLongestMessage));
  }
}

void note_raised_exception() {
  if (PyErr_ExceptionMatches(PyExc_RuntimeError) == 0 &&
      PyErr_ExceptionMatches(PyExc_MemoryError) == 0)
    return;
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  note_if_out_of_memory(value);
  PyErr_Restore(type, value, traceback);
}

}  // namespace opscope::cpython
