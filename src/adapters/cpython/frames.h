// Reads the calling thread's Python frames without disturbing them. Unlike `f_locals`, nothing here
// takes a snapshot that would keep the frames' tensors alive.
#pragma once

#include <Python.h>

#include <string>
#include <vector>

#include "adapters/cpython/interpreter_frames.h"

namespace opscope::cpython {

/// Null for the interpreter's own frames.
inline PyCodeObject* code_of(PythonFrame& frame) {
  PyObject* executable = executable_of(frame);
  const bool is_code = executable != nullptr && PyCode_Check(executable);
  return is_code ? reinterpret_cast<PyCodeObject*>(executable) : nullptr;
}

/// A method's `self`, as a reference that the frame owns. Null if it has no arguments.
PyObject* first_argument(PythonFrame& frame);

/// The same for a local or free variable, or null. The name must be interned.
PyObject* local_named(PythonFrame& frame, PyObject* name);

/// Those of the frames on the stack, outermost first.
std::vector<PyObject*> self_arguments_on_stack();

/// Has `callback(token)` called when the frame, which is on the stack, is freed. That is when it
/// returns, unless a traceback keeps it. It may then come late, and on any thread. A second
/// call replaces the token. False if a debugger or a coverage tool is using the frame.
bool call_on_return(PythonFrame& frame, void (*callback)(uintptr_t), uintptr_t token);

/// Of a threading.Thread. Empty if it has none.
std::string name_of_thread(PyObject* thread);

/// Encodes a string's stored letters. PyUnicode_AsUTF8 would change the string, which needs the
/// GIL.
std::string letters_as_utf8(int kind, const void* letters, size_t count);

/// "?" for a text that cannot be encoded.
const char* utf8_of(PyObject* text);

}  // namespace opscope::cpython
