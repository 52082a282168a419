// Reads the calling thread's Python frames without disturbing them.
#pragma once

#include <Python.h>

#include <vector>

namespace opscope::cpython {

/// The `self` of each method on the stack, outermost first, as references that the frames own.
/// Unlike `f_locals`, this takes no snapshot that would keep the frames' tensors alive.
std::vector<PyObject*> self_arguments_on_stack();

}  // namespace opscope::cpython
