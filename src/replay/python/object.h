// References to Python objects, and calls that raise as C++ exceptions. Use them under the GIL.
#pragma once

#include <Python.h>
#include <torch/csrc/autograd/python_variable.h>

#include <memory>
#include <unordered_set>

#include "replay/values.h"

namespace opscope::replay::python {

/// Takes a new reference. Throws the pending error if it is null.
inline py::object owned(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

inline py::object to_python(const at::Tensor& tensor) { return owned(THPVariable_Wrap(tensor)); }

inline py::object to_python(std::string_view text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

inline py::list to_python(const Tensors& tensors) {
  py::list list(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    PyList_SET_ITEM(list.ptr(), i, to_python(tensors[i]).release().ptr());
  }
  return list;
}

inline const at::Tensor& to_tensor(py::handle object) {
  if (!THPVariable_Check(object.ptr())) throw std::invalid_argument("expected a tensor");
  return THPVariable_Unpack(object.ptr());
}

inline std::string to_string(py::handle text) {
  return py::bytes(owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace")));
}

/// The objects that a function's cache holds, so that the garbage collector can be told of them.
class OwnedObjects {
 public:
  /// The pointer is the object's address.
  std::shared_ptr<PyObject> hold(py::object object) {
    PyObject* address = object.release().ptr();
    objects_.insert(address);
    return {address, [this](PyObject* held) {
              objects_.erase(objects_.find(held));
              Py_DECREF(held);
            }};
  }

  [[nodiscard]] const std::unordered_multiset<PyObject*>& all() const { return objects_; }

 private:
  std::unordered_multiset<PyObject*> objects_;
};

}  // namespace opscope::replay::python
