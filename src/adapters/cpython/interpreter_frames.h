// What differs between Pythons in reading a thread's frames without the GIL. Nothing here touches
// a reference count.
#pragma once

#include <Python.h>
#include <frameobject.h>

#include <array>
#include <cstddef>

#if PY_MINOR_VERSION >= 11
#if PY_MINOR_VERSION >= 13
#define Py_BUILD_CORE
#endif
#include <internal/pycore_frame.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
#undef Py_BUILD_CORE
#endif

namespace opscope::cpython {

#if PY_MINOR_VERSION == 10

using PythonFrame = PyFrameObject;
inline PythonFrame* top_frame(PyThreadState& thread) { return thread.frame; }
inline PythonFrame* caller_of(PythonFrame& frame) { return frame.f_back; }
inline PyObject* executable_of(PythonFrame& frame) {
  return reinterpret_cast<PyObject*>(frame.f_code);
}
inline uintptr_t instruction_of(PythonFrame& frame) {
  return reinterpret_cast<uintptr_t>(frame.f_code) + static_cast<uintptr_t>(frame.f_lasti);
}
inline int64_t offset_in(PythonFrame& frame, const PyCodeObject* /*code*/) {
  return int64_t{frame.f_lasti} * 2;
}
/// A bound, since the instructions are in an object of their own.
inline int64_t instruction_bytes_of(PyCodeObject& /*code*/) { return INT32_MAX; }
inline PyObject* qualified_name_of(PyCodeObject& code) { return code.co_name; }
inline bool has_left_stack(PythonFrame& frame) { return frame.f_state != FRAME_EXECUTING; }
inline PyFrameObject* frame_object_of(PythonFrame& frame) { return &frame; }
inline PyObject* local_at(PythonFrame& frame, Py_ssize_t slot) { return frame.f_localsplus[slot]; }
/// Tuples that together name the slots.
inline auto local_names(PyCodeObject& code) {
  return std::array{code.co_varnames, code.co_cellvars, code.co_freevars};
}

#else

using PythonFrame = _PyInterpreterFrame;
inline PythonFrame* caller_of(PythonFrame& frame) { return frame.previous; }
/// Null until something has asked for it.
inline PyFrameObject* frame_object_of(PythonFrame& frame) { return frame.frame_obj; }

inline auto local_names(PyCodeObject& code) { return std::array{code.co_localsplusnames}; }

inline PyObject* local_at(PythonFrame& frame, Py_ssize_t slot) {
#if PY_MINOR_VERSION <= 13
  return frame.localsplus[slot];
#else
  return reinterpret_cast<PyObject*>(frame.localsplus[slot].bits & ~uintptr_t{3});
#endif
}

#if PY_MINOR_VERSION <= 12
inline PythonFrame* top_frame(PyThreadState& thread) { return thread.cframe->current_frame; }
inline uintptr_t instruction_of(PythonFrame& frame) {
  return reinterpret_cast<uintptr_t>(frame.prev_instr);
}
#else
inline PythonFrame* top_frame(PyThreadState& thread) { return thread.current_frame; }
inline uintptr_t instruction_of(PythonFrame& frame) {
  return reinterpret_cast<uintptr_t>(frame.instr_ptr);
}
#endif

/// Null for the interpreter's own frames, which mark calls from C.
inline PyObject* executable_of(PythonFrame& frame) {
#if PY_MINOR_VERSION == 11
  return reinterpret_cast<PyObject*>(frame.f_code);
#elif PY_MINOR_VERSION == 12
  return frame.owner == FRAME_OWNED_BY_CSTACK ? nullptr : reinterpret_cast<PyObject*>(frame.f_code);
#elif PY_MINOR_VERSION == 13
  return frame.owner == FRAME_OWNED_BY_CSTACK ? nullptr : frame.f_executable;
#else
  if (frame.owner >= FRAME_OWNED_BY_INTERPRETER) return nullptr;
  return reinterpret_cast<PyObject*>(frame.f_executable.bits & ~uintptr_t{3});  // Less its tag.
#endif
}

/// In bytes. It does not read the code object.
inline int64_t offset_in(PythonFrame& frame, const PyCodeObject* code) {
  return static_cast<int64_t>(instruction_of(frame) - reinterpret_cast<uintptr_t>(code) -
                              offsetof(PyCodeObject, co_code_adaptive));
}
inline int64_t instruction_bytes_of(PyCodeObject& code) { return code.ob_base.ob_size * 2; }
inline PyObject* qualified_name_of(PyCodeObject& code) { return code.co_qualname; }

/// Whether the frame is that of a generator which has yielded since it was found.
inline bool has_left_stack(PythonFrame& frame) {
  return frame.owner == FRAME_OWNED_BY_GENERATOR && frame.previous == nullptr;
}

#endif

inline PythonFrame* current_frame() {
  PyThreadState* thread = Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr;
  return thread != nullptr ? top_frame(*thread) : nullptr;
}

}  // namespace opscope::cpython
