#include "adapters/cpython/tensors.h"

#include <algorithm>

namespace opscope::cpython {
namespace {

// A call must cost little whatever it is given.
constexpr int kDeepestContainer = 2;
constexpr Py_ssize_t kMostItemsSearched = 16;

PyTypeObject* g_tensor_type = nullptr;
size_t g_pointer_index = 0;

void* word_of(PyObject* object, size_t index) { return reinterpret_cast<void**>(object)[index]; }

void collect_tensors(PyObject* object, int depth, std::span<void*>& remaining) {
  if (remaining.empty()) return;
  if (void* tensor = tensor_in(object)) {
    remaining.front() = tensor;
    remaining = remaining.subspan(1);
  } else if (depth < kDeepestContainer && (PyTuple_Check(object) || PyList_Check(object))) {
    for (Py_ssize_t i = 0; i < std::min(Py_SIZE(object), kMostItemsSearched); ++i) {
      collect_tensors(PySequence_Fast_GET_ITEM(object, i), depth + 1, remaining);
    }
  } else if (depth < kDeepestContainer && PyDict_Check(object)) {
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0;
         at < kMostItemsSearched && PyDict_Next(object, &at, nullptr, &value) != 0;) {
      collect_tensors(value, depth + 1, remaining);
    }
  }
}

}  // namespace

bool find_tensor_impl_offset(PyTypeObject* type, PyObject* example, uintptr_t its_pointer) {
  const size_t words = static_cast<size_t>(type->tp_basicsize) / sizeof(void*);
  for (size_t index = sizeof(PyObject) / sizeof(void*); index < words; ++index) {
    if (reinterpret_cast<uintptr_t>(word_of(example, index)) != its_pointer) continue;
    g_tensor_type = type;
    g_pointer_index = index;
    return true;
  }
  return false;
}

void* tensor_in(PyObject* object) {
  const bool is_tensor = g_tensor_type != nullptr && PyObject_TypeCheck(object, g_tensor_type);
  return is_tensor ? word_of(object, g_pointer_index) : nullptr;
}

std::span<void*> find_tensors(std::span<PyObject* const> arguments, std::span<void*> found) {
  std::span<void*> remaining = found;
  for (PyObject* argument : arguments) collect_tensors(argument, 0, remaining);
  return found.first(found.size() - remaining.size());
}

}  // namespace opscope::cpython
