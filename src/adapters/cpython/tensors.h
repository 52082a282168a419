// Reaches the c10::TensorImpl behind a torch.Tensor without torch's headers, and without running a
// __torch_function__. Use it under the GIL.
#pragma once

#include <Python.h>

#include <span>

namespace opscope::cpython {

/// Finds where `type`'s objects keep the pointer, from one whose pointer is known. False if it is
/// not found, and then no object counts as a tensor.
bool find_tensor_impl_offset(PyTypeObject* type, PyObject* example, uintptr_t its_pointer);

/// Null if it is no tensor.
void* tensor_in(PyObject* object);

/// Fills `found` with the first tensors among a call's arguments, and in their tuples, lists and
/// dicts. Returns the part that it filled.
std::span<void*> find_tensors(std::span<PyObject* const> arguments, std::span<void*> found);

}  // namespace opscope::cpython
