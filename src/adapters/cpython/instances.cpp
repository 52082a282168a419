#include "adapters/cpython/instances.h"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace opscope::cpython {
namespace {

// CPython's PyGC_Head, which stands before each tracked object. A generation is a ring of these,
// with one that belongs to no object.
struct GcHead {
  uintptr_t next;  // Its lowest two bits are flags.
  uintptr_t previous;
};

#ifdef Py_GIL_DISABLED
constexpr bool kIsGcHeadKnown = false;
#else
constexpr bool kIsGcHeadKnown = PY_MINOR_VERSION <= 14;
#endif
// The heads of all generations lie side by side in the interpreter's state.
constexpr uintptr_t kMostBytesBetweenGenerations = 128;

GcHead* head_of(PyObject* object) { return reinterpret_cast<GcHead*>(object) - 1; }

GcHead* next_of(const GcHead* head) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<GcHead*>(head->next & ~uintptr_t{3});
}

/// Those in the generation of the module `sys`, which is older than any call of gc.freeze().
/// `newest` has just been made, so the head of the youngest generation follows it.
std::vector<PyObject*> find_frozen(PyTypeObject* type, PyObject* sys, PyObject* newest) {
  const auto youngest = reinterpret_cast<uintptr_t>(next_of(head_of(newest)));
  std::vector<PyObject*> found;
  for (GcHead* head = next_of(head_of(sys)); head != head_of(sys); head = next_of(head)) {
    const auto address = reinterpret_cast<uintptr_t>(head);
    if (std::max(address, youngest) - std::min(address, youngest) <= kMostBytesBetweenGenerations)
      continue;
    auto* object = reinterpret_cast<PyObject*>(head + 1);
    if (PyObject_TypeCheck(object, type)) found.push_back(object);
  }
  return found;
}

}  // namespace

Reference find_instances(PyTypeObject* type) {
  const Reference sys(PyImport_ImportModule("sys"));
  const Reference gc(sys ? PyImport_ImportModule("gc") : nullptr);
  const Reference frozen(gc ? PyObject_CallMethod(gc.get(), "get_freeze_count", nullptr) : nullptr);
  const Reference all(frozen ? PyObject_CallMethod(gc.get(), "get_objects", nullptr) : nullptr);
  // Nothing after this makes a tracked object or starts a collection.
  Reference list(all ? PyList_New(0) : nullptr);
  if (!list) return nullptr;
  std::vector<PyObject*> found;
  if (kIsGcHeadKnown && PyObject_IsTrue(frozen.get()) == 1 &&
      PyObject_GC_IsTracked(sys.get()) == 1) {
    found = find_frozen(type, sys.get(), list.get());
  }
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(all.get()); ++i) {
    PyObject* object = PyList_GET_ITEM(all.get(), i);
    if (PyObject_TypeCheck(object, type)) found.push_back(object);
  }
  for (PyObject* object : found) {
    if (PyList_Append(list.get(), object) != 0) return nullptr;
  }
  return list;
}

}  // namespace opscope::cpython
