// Finds the objects of a type that a program has made before it records. Use it under the GIL.
#pragma once

#include <Python.h>

#include "adapters/cpython/reference.h"

namespace opscope::cpython {

/// A list of those that the garbage collector tracks, or null with an exception. Unlike
/// gc.get_objects(), it has those that gc.freeze() has set aside. It may hold one twice.
Reference find_instances(PyTypeObject* type);

}  // namespace opscope::cpython
