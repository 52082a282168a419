// Records exceptions that say that memory has run out. Use it under the GIL.
#pragma once

#include <Python.h>

namespace opscope::cpython {

/// It takes any object, and runs none of the user's code.
void note_if_out_of_memory(PyObject* exception);
/// The same for the exception that is set, which stays so.
[[gnu::cold]] void note_raised_exception();

}  // namespace opscope::cpython
