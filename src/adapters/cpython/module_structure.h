// Reads a torch.nn.Module's own dictionary, so that none of the user's code runs. Use it under the
// GIL.
#pragma once

#include <Python.h>

#include <vector>

#include "record/root_call.h"

namespace opscope::cpython {

/// A borrowed reference or null.
PyObject* own_attribute(PyObject* object, const char* name);

/// The addresses of the c10::TensorImpl of its own parameters.
std::vector<uint64_t> parameter_addresses(PyObject* module);

struct ModuleStructure {
  /// Of its children's names and types, and its parameters' sizes, all the way down.
  uint64_t fingerprint = 0;
  record::ModuleRole role = record::ModuleRole::kWithoutParameters;
};

ModuleStructure structure_of(PyObject* module, PyTypeObject* module_type);

}  // namespace opscope::cpython
