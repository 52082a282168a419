// An owned reference to a Python object.
#pragma once

#include <Python.h>

#include <memory>

namespace opscope::cpython {

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

}  // namespace opscope::cpython
